"""A buffer overflow overwrites the return address. The Python frames are still known."""

# /// case
# status = "SIGSEGV"
# stack = ["native:smash_return_address@stacks.c", "python:main"]
# not_findings = ["null-dereference", "stack-overflow"]
# ///
import ctypes


def main():
    ctypes.CDLL("./libstacks.so").smash_return_address(ctypes.c_size_t(128))  # <- here


main()
