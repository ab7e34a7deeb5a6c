"""Standard error is closed, so the next file to be opened takes its number."""

# /// case
# status = "SIGSEGV"
# stack = ["native:null_read@faults.c", "python:main"]
# ///
import ctypes
import os


def main():
    faults = ctypes.CDLL("./libfaults.so")
    os.close(2)
    faults.null_read()  # <- here


main()
