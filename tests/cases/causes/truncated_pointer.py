"""Without a restype, ctypes cuts a pointer down to a 32-bit int."""

# /// case
# status = "SIGSEGV"
# stack = ["native:session_id@handles.c", "python:main"]
# finding = "truncated-pointer"
# ///
import ctypes


def main():
    handles = ctypes.CDLL("./libhandles.so")
    session = handles.session_open()
    handles.session_id(session)  # <- here


main()
