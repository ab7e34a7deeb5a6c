"""A library replaces the SIGSEGV handler with one that only calls exit(255)."""

# /// case
# status = 255
# signal = "SIGSEGV"
# stack = ["native:null_read@faults.c", "python:main"]
# ///
import ctypes


def main():
    ctypes.CDLL("./libtakeover.so")
    ctypes.CDLL("./libfaults.so").null_read()  # <- here


main()
