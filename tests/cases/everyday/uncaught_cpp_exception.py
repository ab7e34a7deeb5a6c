"""A C++ template in a namespace throws, and nothing catches it."""

# /// case
# status = "SIGABRT"
# message = "row 7 is outside the grid"
# stack = [
#     "native:__cxa_throw",
#     "native:geometry::cell_at<double>@exceptions.cc",
#     "native:read_cell@exceptions.cc",
#     "python:main",
# ]
# finding = "uncaught-exception"
# evidence = ["std::out_of_range", "row 7 is outside the grid"]
# ///
import ctypes


def main():
    ctypes.CDLL("./libexceptions.so").read_cell(7)  # <- here


main()
