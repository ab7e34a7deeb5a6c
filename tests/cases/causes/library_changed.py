"""A new release is copied over a loaded library, which undoes its relocations."""

# /// case
# status = "SIGSEGV"
# stack = ["library:libplugin.so", "python:main"]
# finding = "library-changed"
# evidence = ["libplugin.so"]
# ///
import ctypes
import shutil
import time


def main():
    run = ctypes.CDLL("./libplugin.so").plugin_run
    assert run() == 1
    time.sleep(0.1)
    shutil.copyfile("libplugin_v2.so", "libplugin.so")
    run()  # <- here


main()
