"""Other threads are blocked in C and in Python. Each gets its merged stack."""

# /// case
# status = "SIGSEGV"
# stack = ["native:null_read@faults.c", "python:main"]
# elsewhere = [
#     ["library:libc.so", "native:read_forever@threads.c", "python:reader"],
#     ["library:libc.so", "python:get", "python:consumer"],
#     ["library:libc.so", "python:sleeper"],
# ]
# ///
import ctypes
import queue
import threading
import time

threads = ctypes.CDLL("./libthreads.so")
started = threading.Semaphore(0)


def reader():
    threads.read_forever()


def consumer():
    started.release()
    queue.Queue().get()


def sleeper():
    started.release()
    time.sleep(600)


def main():
    for target in reader, consumer, sleeper:
        threading.Thread(target=target, daemon=True).start()
    started.acquire()
    started.acquire()
    while not ctypes.c_int.in_dll(threads, "readers"):
        time.sleep(0.01)
    time.sleep(0.2)
    ctypes.CDLL("./libfaults.so").null_read()  # <- here


main()
