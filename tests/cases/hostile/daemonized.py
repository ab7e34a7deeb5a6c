"""The environment is cleared, and SIGCHLD is ignored so that waitpid finds no child."""

# /// case
# status = "SIGSEGV"
# stack = ["native:null_read@faults.c", "python:main"]
# ///
import ctypes
import signal


def main():
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    ctypes.CDLL(None).clearenv()
    ctypes.CDLL("./libfaults.so").null_read()  # <- here


main()
