"""A library's destructor releases a Python object after the interpreter is gone."""

# /// case
# status = "SIGSEGV"
# stack = ["native:release_cache@capi.c", "native:exit"]
# finding = "during-shutdown"
# ///
import ctypes


def main():
    ctypes.PyDLL("./libcapi.so").create_cache()


main()
