"""A forked child uses a library whose thread and queue stayed with the parent."""

# /// case
# status = 0
# signal = "SIGSEGV"
# stack = ["native:pool_submit@pool.c", "python:main"]
# finding = "after-fork"
# evidence = ["libpool.so"]
# ///
import ctypes
import os
import signal


def main():
    pool = ctypes.CDLL("./libpool.so")
    pool.pool_start()
    pool.pool_submit(1)
    pid = os.fork()
    if pid == 0:
        pool.pool_submit(2)  # <- here
    _, status = os.waitpid(pid, 0)
    assert os.WTERMSIG(status) == signal.SIGSEGV


main()
