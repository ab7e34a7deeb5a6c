"""Every file descriptor is in use."""

# /// case
# status = "SIGSEGV"
# stack = ["native:null_read@faults.c", "python:main"]
# ///
import contextlib
import ctypes
import os
import resource


def main():
    faults = ctypes.CDLL("./libfaults.so")
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    with contextlib.suppress(OSError):
        while True:
            os.open(os.devnull, os.O_RDONLY)
    faults.null_read()  # <- here


main()
