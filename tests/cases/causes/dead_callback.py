"""A library keeps a ctypes callback that Python has freed."""

# /// case
# status = "SIGSEGV"
# stack = ["native:notify_listener@handles.c", "python:main"]
# finding = "dead-callback"
# ///
import ctypes
import gc


def main():
    handles = ctypes.CDLL("./libhandles.so")
    notify = handles.notify_listener
    handles.set_listener(ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(lambda event: 0))
    gc.collect()
    notify()  # <- here


main()
