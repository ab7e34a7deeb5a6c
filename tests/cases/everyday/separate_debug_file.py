"""The library is stripped, and .gnu_debuglink names the file with its symbols."""

# /// case
# status = "SIGSEGV"
# stack = ["native:private_helper@private.c", "native:public_entry@private.c", "python:main"]
# finding = "null-dereference"
# ///
import ctypes


def main():
    ctypes.CDLL("./libsplit.so").public_entry()  # <- here


main()
