"""A library's constructor crashes in the middle of dlopen."""

# /// case
# status = "SIGSEGV"
# stack = ["native:read_settings@badinit.c", "native:dlopen", "python:main"]
# finding = "null-dereference"
# ///
import ctypes


def main():
    ctypes.CDLL("./libbadinit.so")  # <- here


main()
