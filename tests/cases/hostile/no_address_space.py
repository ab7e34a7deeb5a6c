"""The address space is used up to its soft limit, so mmap and malloc fail."""

# /// case
# status = "SIGSEGV"
# stack = ["native:crash_without_memory@process.c", "python:main"]
# finding = "out-of-memory"
# ///
import ctypes
import resource


def main():
    process = ctypes.CDLL("./libprocess.so")
    _, hard = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, hard))
    process.crash_without_memory()  # <- here


main()
