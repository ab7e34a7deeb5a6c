"""The stack passes through code that has a frame pointer but no file and no unwind table."""

# /// case
# status = "SIGSEGV"
# stack = [
#     "native:runtime_helper@generated.c",
#     "native:run_generated_code@generated.c",
#     "native:ffi_call",
#     "python:main",
# ]
# ///
import ctypes


def main():
    ctypes.CDLL("./libgenerated.so").run_generated_code()  # <- here


main()
