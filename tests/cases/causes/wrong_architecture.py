"""The library is for another CPU, which glibc reports as a file that does not exist."""

# /// case
# status = 1
# kind = "loader-error"
# stack = ["python:main"]
# finding = "wrong-architecture"
# evidence = ["libplugin.so"]
# not_findings = ["missing-library"]
# ///
import ctypes


def main():
    with open("libplugin.so", "r+b") as file:
        file.seek(18)  # e_machine
        file.write(b"\x15\x00")  # EM_PPC64
    ctypes.CDLL("./libplugin.so")  # <- here


main()
