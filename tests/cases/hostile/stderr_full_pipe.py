"""Standard error is a full pipe that nobody reads, so a write to it blocks for good."""

# /// case
# status = "SIGSEGV"
# stack = ["native:null_read@faults.c", "python:main"]
# ///
import contextlib
import ctypes
import os


def main():
    _, writer = os.pipe()
    os.set_blocking(writer, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(writer, bytes(4096))
    os.set_blocking(writer, True)
    os.dup2(writer, 2)
    ctypes.CDLL("./libfaults.so").null_read()  # <- here


main()
