"""A call through a null pointer leaves the program counter where no unwind table reaches."""

# /// case
# status = "SIGSEGV"
# stack = ["native:call_null@stacks.c", "native:ffi_call", "python:main"]
# finding = "bad-call"
# ///
import ctypes


def main():
    ctypes.CDLL("./libstacks.so").call_null()  # <- here


main()
