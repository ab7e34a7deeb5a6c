"""The thread that crashes holds the GIL."""

# /// case
# status = "SIGSEGV"
# stack = ["native:null_read@faults.c", "python:main"]
# finding = "null-dereference"
# not_findings = ["gil-not-held"]
# ///
import ctypes


def main():
    ctypes.PyDLL("./libfaults.so").null_read()  # <- here


main()
