"""A mapped file is cut short, and a C function reads the part that is gone."""

# /// case
# status = "SIGBUS"
# stack = ["native:sum_bytes@faults.c", "python:main"]
# finding = "mapped-file-truncated"
# evidence = ["samples.bin"]
# ///
import ctypes
import mmap


def main():
    with open("samples.bin", "w+b") as file:
        file.truncate(1 << 20)
        samples = (ctypes.c_char * (1 << 20)).from_buffer(mmap.mmap(file.fileno(), 0))
        file.truncate(100)
    ctypes.CDLL("./libfaults.so").sum_bytes(samples, ctypes.c_size_t(1 << 20))  # <- here


main()
