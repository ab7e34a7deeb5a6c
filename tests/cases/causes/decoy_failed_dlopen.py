"""A dlopen fails harmlessly, long before a crash that has nothing to do with it."""

# /// case
# status = "SIGSEGV"
# stack = ["native:null_read@faults.c", "python:main"]
# finding = "null-dereference"
# not_findings = ["failed-load", "missing-library"]
# ///
import contextlib
import ctypes
import time


def main():
    with contextlib.suppress(OSError):
        ctypes.CDLL("libcudnn_fake.so.5")
    assert ctypes.CDLL("./libplugin.so").plugin_run() == 1
    time.sleep(1)
    ctypes.CDLL("./libfaults.so").null_read()  # <- here


main()
