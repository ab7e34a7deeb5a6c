"""Python calls C, which calls back into Python, which calls C again."""

# /// case
# status = "SIGSEGV"
# stack = [
#     "native:null_read@faults.c",
#     "python:compare",
#     "native:qsort",
#     "native:sort_numbers@faults.c",
#     "python:main",
# ]
# finding = "null-dereference"
# not_findings = ["dead-callback"]
# ///
import ctypes

faults = ctypes.CDLL("./libfaults.so")


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
def compare(left, right):
    return faults.null_read()  # <- here


def main():
    faults.sort_numbers(compare)


main()
