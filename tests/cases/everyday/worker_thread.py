"""A Python thread crashes while the main thread waits for it."""

# /// case
# status = "SIGSEGV"
# stack = ["native:null_read@faults.c", "python:work", "python:run"]
# elsewhere = [["python:main"]]
# finding = "null-dereference"
# not_findings = ["gil-not-held"]
# ///
import ctypes
import threading


def work():
    ctypes.CDLL("./libfaults.so").null_read()  # <- here


def main():
    worker = threading.Thread(target=work)
    worker.start()
    worker.join()


main()
