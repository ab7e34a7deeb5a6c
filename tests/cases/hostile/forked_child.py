"""A forked child crashes, and its parent carries on."""

# /// case
# status = 0
# signal = "SIGSEGV"
# stack = ["native:null_read@faults.c", "python:child", "python:main"]
# finding = "null-dereference"
# ///
import ctypes
import os
import signal


def child():
    ctypes.CDLL("./libfaults.so").null_read()  # <- here


def main():
    pid = os.fork()
    if pid == 0:
        child()
    _, status = os.waitpid(pid, 0)
    assert os.WTERMSIG(status) == signal.SIGSEGV


main()
