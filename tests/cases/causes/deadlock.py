"""Two threads each hold the mutex that the other wants, until a watchdog sends SIGABRT."""

# /// case
# status = "SIGABRT"
# stack = ["python:main"]
# elsewhere = [
#     ["native:pthread_mutex_lock", "native:transfer@locks.c", "python:pay"],
#     ["native:pthread_mutex_lock", "native:transfer@locks.c", "python:refund"],
# ]
# finding = "deadlock"
# ///
import ctypes
import subprocess
import threading
import time

locks = ctypes.CDLL("./liblocks.so")


def pay():
    locks.transfer(0, 1)


def refund():
    locks.transfer(1, 0)


def main():
    for target in pay, refund:
        threading.Thread(target=target, daemon=True).start()
    while ctypes.c_int.in_dll(locks, "accounts_locked").value < 2:
        time.sleep(0.01)
    subprocess.run(["sh", "-c", "sleep 0.3; kill -ABRT $PPID; sleep 3"])  # <- here


main()
