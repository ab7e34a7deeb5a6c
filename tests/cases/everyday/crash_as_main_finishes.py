"""A daemon thread crashes, and the main thread would finish while the report is still being made."""

# /// case
# status = "SIGSEGV"
# stack = ["native:null_read@faults.c", "python:work"]
# finding = "null-dereference"
# ///
import ctypes
import threading
import time

null_read = ctypes.CDLL("./libfaults.so").null_read
about_to_crash = threading.Event()


def work():
    about_to_crash.set()
    null_read()  # <- here


threading.Thread(target=work, daemon=True).start()
about_to_crash.wait()
time.sleep(0.05)
