"""A dependency of the library needs more static thread-local storage than is left."""

# /// case
# status = 1
# kind = "loader-error"
# message = "cannot allocate memory in static TLS block"
# stack = ["python:main"]
# finding = "static-tls"
# evidence = ["libbigtls.so"]
# ///
import ctypes


def main():
    ctypes.CDLL("./libneedstls.so")  # <- here


main()
