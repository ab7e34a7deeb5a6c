"""The thread that crashes has blocked every signal, so the kernel would run no handler."""

# /// case
# status = "SIGSEGV"
# ways = ["run"]
# stack = ["native:masked_worker@threads.c"]
# line_thread = "any"
# ///
import ctypes


def main():
    ctypes.CDLL("./libthreads.so").crash_with_signals_blocked()  # <- here


main()
