"""The fault is inside glibc, with the loader's lock held. The stack must show who called it."""

# /// case
# status = "SIGSEGV"
# stack = [
#     "native:__cxa_thread_atexit_impl",
#     "native:register_thread_cleanup@locks.c",
#     "native:ffi_call",
#     "python:main",
# ]
# finding = "null-dereference"
# ///
import ctypes


def main():
    ctypes.CDLL("./liblocks.so").register_thread_cleanup()  # <- here


main()
