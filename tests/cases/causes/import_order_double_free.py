"""Two libraries define one C++ object. Either alone is fine, and so is the other order."""

# /// case
# status = "SIGABRT"
# message = "double free or corruption"
# stack = [
#     "native:abort",
#     "native:text::clear@vendored.cc",
#     "library:libdataset.so",
#     "native:dlopen",
#     "python:main",
# ]
# finding = "symbol-clash"
# evidence = ["libtrainer.so", "libdataset.so", "text::scratch"]
# ///
import ctypes


def main():
    ctypes.CDLL("./libtrainer.so", ctypes.RTLD_GLOBAL)
    ctypes.CDLL("./libdataset.so")  # <- here


main()
