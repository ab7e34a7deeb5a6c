"""After 20,000 faults on purpose comes a real one, which the runtime passes on."""

# /// case
# status = "SIGSEGV"
# stack = ["native:null_read@faults.c", "python:main"]
# finding = "null-dereference"
# ///
import ctypes


def main():
    runtime = ctypes.CDLL("./libhandlers.so")
    runtime.start_runtime()
    for count in range(1, 20_001):
        assert runtime.fault_and_unprotect() == count
    ctypes.CDLL("./libfaults.so").null_read()  # <- here


main()
