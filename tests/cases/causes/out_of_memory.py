"""operator new fails under a limit on the address space."""

# /// case
# status = "SIGABRT"
# message = "std::bad_alloc"
# stack = ["native:__cxa_throw", "native:allocate_gigabytes@exceptions.cc", "python:main"]
# finding = "out-of-memory"
# evidence = ["RLIMIT_AS"]
# ///
import ctypes
import resource


def main():
    exceptions = ctypes.CDLL("./libexceptions.so")
    _, hard = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, hard))
    exceptions.allocate_gigabytes(3)  # <- here


main()
