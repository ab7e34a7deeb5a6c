"""The copy of a library that is found lacks a symbol version. The one in toolchain/ has it."""

# /// case
# status = 1
# kind = "loader-error"
# message = "COMPRESS_2.0"
# stack = ["python:main"]
# finding = "version-too-old"
# evidence = ["COMPRESS_2.0", "toolchain/libcompress.so.1"]
# ///
import ctypes


def main():
    ctypes.CDLL("./libarchive_tool.so")  # <- here


main()
