"""Eight threads crash at the same moment. There is one report."""

# /// case
# status = "SIGSEGV"
# reports = 1
# stack = ["native:crash_together@threads.c", "python:work"]
# ///
import ctypes
import threading

threads = ctypes.CDLL("./libthreads.so")


def work():
    threads.crash_together()  # <- here


def main():
    threads.expect_threads(8)
    for _ in range(8):
        threading.Thread(target=work).start()
    threading.Event().wait()


main()
