"""Among 500 idle threads, the two that differ must be kept, within the limit on a report's size."""

# /// case
# status = "SIGSEGV"
# stack = ["native:null_read@faults.c", "python:main"]
# elsewhere = [
#     ["python:idle", "python:heartbeat"],
#     ["python:idle", "python:janitor"],
#     ["python:idle", "python:run"],
# ]
# ///
import ctypes
import threading

started = threading.Semaphore(0)
never = threading.Event()


def idle():
    started.release()
    never.wait()


def heartbeat():
    idle()


def janitor():
    idle()


def main():
    for target in [idle] * 249 + [heartbeat] + [idle] * 249 + [janitor]:
        threading.Thread(target=target, daemon=True).start()
        started.acquire()
    ctypes.CDLL("./libfaults.so").null_read()  # <- here


main()
