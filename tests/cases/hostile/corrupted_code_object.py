"""The code object of a running function is overwritten. The frames around it must survive."""

# /// case
# status = "SIGSEGV"
# stack = [
#     "native:null_read@faults.c",
#     "native:scribble_and_crash@faults.c",
#     "native:ffi_call",
#     "python:main",
# ]
# ///
import ctypes


def victim():
    code = ctypes.c_void_p(id(victim.__code__))
    ctypes.CDLL("./libfaults.so").scribble_and_crash(code, ctypes.c_size_t(160))


def main():
    victim()  # <- here


main()
