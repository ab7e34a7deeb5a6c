"""An assert() in C fails."""

# /// case
# status = "SIGABRT"
# message = "count > 0"
# stack = ["native:abort", "native:reserve@faults.c", "python:main"]
# finding = "assertion-failed"
# evidence = ["count > 0"]
# ///
import ctypes


def main():
    ctypes.CDLL("./libfaults.so").reserve(-1)  # <- here


main()
