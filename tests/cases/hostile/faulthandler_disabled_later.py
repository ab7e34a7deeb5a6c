"""faulthandler was there first, and on leaving puts back the default action that it had saved."""

# /// case
# status = "SIGSEGV"
# env = { PYTHONFAULTHANDLER = "1" }
# stack = ["native:null_read@faults.c", "python:main"]
# ///
import ctypes
import faulthandler


def main():
    null_read = ctypes.CDLL("./libfaults.so").null_read
    faulthandler.disable()
    null_read()  # <- here


main()
