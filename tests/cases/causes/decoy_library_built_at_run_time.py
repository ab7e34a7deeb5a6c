"""A library is newer than the process, but it was written before it was loaded."""

# /// case
# status = "SIGSEGV"
# stack = ["native:null_read@faults.c", "python:main"]
# finding = "null-dereference"
# not_findings = ["library-changed"]
# ///
import ctypes
import shutil
import time


def main():
    shutil.copyfile("libfaults.so", "libcompiled.so")
    time.sleep(0.1)
    ctypes.CDLL("./libcompiled.so").null_read()  # <- here


main()
