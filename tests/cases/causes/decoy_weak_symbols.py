"""Two C++ libraries share template code, which is harmless. The caller passes a null pointer."""

# /// case
# status = "SIGSEGV"
# stack = ["native:draw@weak.cc", "python:main"]
# finding = "null-dereference"
# not_findings = ["symbol-clash", "duplicate-runtime"]
# ///
import ctypes


def main():
    ctypes.CDLL("./libshapes.so", ctypes.RTLD_GLOBAL)
    ctypes.CDLL("./libcharts.so").draw(None)  # <- here


main()
