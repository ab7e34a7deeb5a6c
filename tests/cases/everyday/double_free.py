"""A C function frees a block twice, and glibc aborts."""

# /// case
# status = "SIGABRT"
# message = "double free"
# stack = ["native:abort", "native:free_twice@faults.c", "python:main"]
# finding = "heap-corruption"
# evidence = ["libfaults.so"]
# ///
import ctypes


def main():
    ctypes.CDLL("./libfaults.so").free_twice()  # <- here


main()
