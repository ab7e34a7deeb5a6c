"""Flattened images make a library free mid-buffer. The locals show the shape, and no secret."""

# /// case
# status = "SIGABRT"
# env = { CRASHGUARD_LOCALS = "values", DATABASE_SECRET = "maple-otter-lantern" }
# message = "free(): invalid pointer"
# absent = ["plum-walrus-kettle", "tok-quartz-falcon", "maple-otter-lantern"]
# contains = ["10, 784"]
# stack = ["native:abort", "native:model_predict@model.c", "python:predict", "python:main"]
# finding = "heap-corruption"
# evidence = ["libmodel.so"]
# ///
import ctypes
import os


def predict(images, password):
    ctypes.CDLL("./libmodel.so").model_predict(images.tobytes(), images.shape[-1])  # <- here


def main():
    os.environ["API_TOKEN"] = "-".join(["tok", "quartz", "falcon"])
    pixels = memoryview(bytearray(10 * 28 * 28))
    predict(pixels.cast("B", (10, 28, 28)), "")
    predict(pixels.cast("B", (10, 28 * 28)), "-".join(["plum", "walrus", "kettle"]))


main()
