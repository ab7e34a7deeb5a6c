"""A C function divides an integer by zero."""

# /// case
# status = "SIGFPE"
# stack = ["native:divide@faults.c", "python:main"]
# finding = "integer-division"
# ///
import ctypes


def main():
    ctypes.CDLL("./libfaults.so").divide(1, 0)  # <- here


main()
