"""A C function calls abort() without a word."""

# /// case
# status = "SIGABRT"
# stack = ["native:abort", "native:give_up@faults.c", "python:main"]
# not_findings = ["sent-by-process", "heap-corruption"]
# ///
import ctypes


def main():
    ctypes.CDLL("./libfaults.so").give_up()  # <- here


main()
