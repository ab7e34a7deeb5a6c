"""Another thread holds the loader's lock for good. Calling dl_iterate_phdr or dlopen now hangs."""

# /// case
# status = "SIGSEGV"
# stack = ["native:crash_with_loader_locked@locks.c", "python:main"]
# elsewhere = [["native:stay_in_callback", "native:dl_iterate_phdr", "native:list_libraries"]]
# ///
import ctypes


def main():
    ctypes.CDLL("./liblocks.so").crash_with_loader_locked()  # <- here


main()
