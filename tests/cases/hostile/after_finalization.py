"""A C exit handler crashes when the interpreter is already gone."""

# /// case
# status = "SIGSEGV"
# stack = ["native:flush_log@process.c", "native:exit"]
# finding = ["during-shutdown", "null-dereference"]
# ///
import ctypes


def main():
    ctypes.CDLL("./libprocess.so").open_log()


main()
