"""A program tries optional libraries, and does without them."""

# /// case
# status = 0
# reports = 0
# ///
import contextlib
import ctypes


def main():
    with contextlib.suppress(OSError):
        ctypes.CDLL("./libplayer.so")
    with contextlib.suppress(ImportError):
        import tensor_ops  # noqa: F401


main()
