"""The library was loaded by a relative path, and the working folder is now another, deleted one."""

# /// case
# status = "SIGSEGV"
# stack = ["native:null_read@faults.c", "python:main"]
# ///
import ctypes
import os


def main():
    faults = ctypes.CDLL("./libfaults.so")
    os.mkdir("scratch")
    os.chdir("scratch")
    os.rmdir("../scratch")
    faults.null_read()  # <- here


main()
