"""A loop runs one byte past the end of a mapping."""

# /// case
# status = "SIGSEGV"
# stack = ["native:sum_bytes@faults.c", "native:read_past_buffer@faults.c", "python:main"]
# finding = "invalid-address"
# not_findings = ["truncated-pointer", "stack-overflow"]
# ///
import ctypes


def main():
    ctypes.CDLL("./libfaults.so").read_past_buffer()  # <- here


main()
