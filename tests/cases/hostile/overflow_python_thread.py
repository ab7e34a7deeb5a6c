"""Recursion in C uses up the stack of a thread that Python started."""

# /// case
# status = "SIGSEGV"
# stack = ["native:descend@stacks.c", "native:overflow_stack@stacks.c", "python:work"]
# finding = "stack-overflow"
# evidence = ["descend"]
# ///
import ctypes
import threading


def work():
    ctypes.CDLL("./libstacks.so").overflow_stack()  # <- here


def main():
    worker = threading.Thread(target=work)
    worker.start()
    worker.join()


main()
