"""Recursion in C uses up the main thread's stack. The outermost frames must be kept."""

# /// case
# status = "SIGSEGV"
# stack = ["native:descend@stacks.c", "native:overflow_stack@stacks.c", "python:main"]
# finding = "stack-overflow"
# evidence = ["descend"]
# ///
import ctypes


def main():
    ctypes.CDLL("./libstacks.so").overflow_stack()  # <- here


main()
