"""Recursion in C uses up the stack of a thread that Python knows nothing of."""

# /// case
# status = "SIGSEGV"
# ways = ["run"]
# stack = [
#     "native:descend@stacks.c",
#     "native:overflow_stack@stacks.c",
#     "native:overflowing_worker@stacks.c",
# ]
# line_thread = "any"
# finding = "stack-overflow"
# ///
import ctypes


def main():
    ctypes.CDLL("./libstacks.so").overflow_in_pthread()  # <- here


main()
