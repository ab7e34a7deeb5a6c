"""A library needs another, which lies in a folder where the loader does not look."""

# /// case
# status = 1
# kind = "loader-error"
# message = "libcodec.so.2"
# stack = ["python:main"]
# finding = "missing-library"
# evidence = ["libplayer.so", "vendor/libcodec.so.2"]
# ///
import ctypes


def main():
    ctypes.CDLL("./libplayer.so")  # <- here


main()
