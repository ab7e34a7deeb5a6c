"""A function uses Python's C API, but CDLL released the GIL before calling it."""

# /// case
# status = "SIGSEGV"
# stack = ["native:report_error@capi.c", "python:main"]
# finding = "gil-not-held"
# ///
import ctypes


def main():
    ctypes.CDLL("./libcapi.so").report_error()  # <- here


main()
