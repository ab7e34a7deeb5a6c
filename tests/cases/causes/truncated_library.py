"""The library's download broke off after a few bytes."""

# /// case
# status = 1
# kind = "loader-error"
# message = "file too short"
# stack = ["python:main"]
# finding = "wrong-architecture"
# evidence = ["libplugin.so"]
# ///
import ctypes
import os


def main():
    os.truncate("libplugin.so", 40)
    ctypes.CDLL("./libplugin.so")  # <- here


main()
