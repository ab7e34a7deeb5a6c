"""A runtime faults on purpose 20,000 times, and recovers by lifting the page's protection."""

# /// case
# status = 0
# timeout = 10
# reports = 0
# ///
import ctypes


def main():
    runtime = ctypes.CDLL("./libhandlers.so")
    runtime.start_runtime()
    for count in range(1, 20_001):
        assert runtime.fault_and_unprotect() == count


main()
