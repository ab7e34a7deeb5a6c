"""A constructor fails to load its back end, which lies in cuda/lib64, and calls it anyway."""

# /// case
# status = "SIGSEGV"
# stack = ["native:start_backend@inference.c", "native:dlopen", "python:main"]
# finding = "failed-load"
# evidence = ["libcudnn_fake.so.5"]
# ///
import ctypes


def main():
    ctypes.CDLL("./libinference.so")  # <- here


main()
