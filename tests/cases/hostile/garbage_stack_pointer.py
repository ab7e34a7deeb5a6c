"""The stack pointer is far from any stack. The Python frames are still known."""

# /// case
# status = "SIGSEGV"
# stack = ["native:lose_stack_pointer@stacks.c", "python:main"]
# not_findings = ["stack-overflow"]
# ///
import ctypes


def main():
    ctypes.CDLL("./libstacks.so").lose_stack_pointer()  # <- here


main()
