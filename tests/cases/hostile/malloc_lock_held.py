"""The fault is inside malloc, with the arena locked. Calling malloc or fork() now hangs."""

# /// case
# status = "SIGSEGV"
# stack = ["native:malloc", "native:allocate_from_broken_heap@locks.c", "python:main"]
# finding = "heap-corruption"
# ///
import ctypes
import threading


def main():
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    ctypes.CDLL("./liblocks.so").allocate_from_broken_heap()  # <- here


main()
