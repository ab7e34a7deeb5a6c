"""faulthandler is put in front, and passes the signal on by raising it again."""

# /// case
# status = "SIGSEGV"
# stack = ["native:null_read@faults.c", "python:main"]
# finding = "null-dereference"
# not_findings = ["sent-by-process"]
# ///
import ctypes
import faulthandler


def main():
    null_read = ctypes.CDLL("./libfaults.so").null_read
    faulthandler.enable()
    null_read()  # <- here


main()
