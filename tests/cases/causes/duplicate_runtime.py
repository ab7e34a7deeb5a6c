"""Two packages each bring an OpenMP runtime, and the second one to start aborts."""

# /// case
# status = "SIGABRT"
# stack = ["native:abort", "native:omp_get_max_threads@openmp.c", "python:main"]
# finding = "duplicate-runtime"
# evidence = ["libiomp5.so", "libomp-3f2a9c1d.so"]
# ///
import ctypes


def main():
    ctypes.CDLL("./solver/lib/libiomp5.so").omp_get_max_threads()
    ctypes.CDLL("./imaging.libs/libomp-3f2a9c1d.so").omp_get_max_threads()  # <- here


main()
