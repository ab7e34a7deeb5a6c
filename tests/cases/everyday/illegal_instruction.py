"""A C function runs an instruction that the CPU refuses."""

# /// case
# status = "SIGILL"
# stack = ["native:illegal_instruction@faults.c", "python:main"]
# finding = "illegal-instruction"
# ///
import ctypes


def main():
    ctypes.CDLL("./libfaults.so").illegal_instruction()  # <- here


main()
