"""A C function writes to a string constant."""

# /// case
# status = "SIGSEGV"
# stack = ["native:write_to_constant@faults.c", "python:main"]
# finding = "read-only-write"
# evidence = ["libfaults.so"]
# ///
import ctypes


def main():
    ctypes.CDLL("./libfaults.so").write_to_constant()  # <- here


main()
