"""An extension module was compiled against a newer release of the library that it finds."""
# /// case
# status = 1
# kind = "loader-error"
# message = "undefined symbol"
# stack = ["python:main"]
# finding = "missing-symbol"
# evidence = ["tensor::resize(long)", "tensor_ops.so", "libtensor.so"]
# ///


def main():
    import tensor_ops  # noqa: F401  # <- here


main()
