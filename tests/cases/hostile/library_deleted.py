"""The library was deleted after it was loaded. Its exported names are still in memory."""

# /// case
# status = "SIGSEGV"
# stack = ["native:null_read", "native:ffi_call", "python:main"]
# ///
import ctypes
import os


def main():
    faults = ctypes.CDLL("./libfaults.so")
    os.remove("libfaults.so")
    faults.null_read()  # <- here


main()
