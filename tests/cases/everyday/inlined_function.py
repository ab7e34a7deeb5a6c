"""The fault is in a function that was inlined from a header."""

# /// case
# status = "SIGSEGV"
# stack = ["native:node_value@list.h", "native:second_value@faults.c", "python:main"]
# finding = "null-dereference"
# ///
import ctypes


def main():
    ctypes.CDLL("./libfaults.so").second_value()  # <- here


main()
