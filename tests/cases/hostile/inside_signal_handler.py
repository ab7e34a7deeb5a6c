"""The handler of another signal crashes. The stack goes on below the signal's frame."""

# /// case
# status = "SIGSEGV"
# stack = ["native:on_timer@handlers.c", "native:fire_timer@handlers.c", "python:main"]
# finding = "null-dereference"
# ///
import ctypes


def main():
    ctypes.CDLL("./libhandlers.so").fire_timer()  # <- here


main()
