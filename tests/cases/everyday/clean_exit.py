"""Nothing goes wrong, so there is nothing to report."""

# /// case
# status = 0
# reports = 0
# ///
import ctypes


def main():
    assert ctypes.CDLL("./libfaults.so").divide(6, 3) == 2


main()
