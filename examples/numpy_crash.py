"""A real NumPy crash: a memory-mapped array whose file another program has overwritten."""

import os
import tempfile

import numpy as np

import crashguard

crashguard.install()


def total(scores: np.ndarray) -> float:
    return float(scores.sum())


def main() -> None:
    path = os.path.join(tempfile.gettempdir(), f"scores-{os.getuid()}.npy")
    np.save(path, np.ones(1_000_000))
    scores = np.load(path, mmap_mode="r")
    open(path, "wb").close()  # What the other program does as it starts to save new scores.
    print(total(scores))


main()
