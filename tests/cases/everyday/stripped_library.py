"""The function that crashes has no name, since its library is stripped."""

# /// case
# status = "SIGSEGV"
# stack = ["library:libstripped.so", "native:public_entry", "python:main"]
# finding = "null-dereference"
# ///
import ctypes


def main():
    ctypes.CDLL("./libstripped.so").public_entry()  # <- here


main()
