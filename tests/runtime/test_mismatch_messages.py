import random

import pytest

from crashguard.runtime.mismatch_messages import parse_mismatch


@pytest.mark.parametrize(
    ("text", "kind", "provider"),
    [
        (
            "cymem.cymem.Pool size changed, may indicate binary incompatibility. Expected 64, got 48",
            "layout",
            "cymem",
        ),
        ("ValueError: numpy.ufunc has the wrong size, try recompiling", "layout", "numpy"),
        ("scipy.linalg.cython_blas does not export expected C function dgemm", "function", "scipy"),
        (
            "module compiled against ABI version 0x1000009 but this version of numpy is 0x2000000",
            "numpy-1",
            "numpy",
        ),
        ("module compiled against API version 0x10 but this version of numpy is 0xe", "numpy-newer", "numpy"),
        ("numpy.core.multiarray failed to import (auto-generated because you didn't call", "numpy", "numpy"),
        ("operator torchvision::nms does not exist", "operators", "torch"),
        ("(-1, 'lxml & xmlsec libxml2 library version mismatch')", "two-copies", "lxml"),
    ],
)
def test_forms(text, kind, provider):
    error = parse_mismatch(text)

    assert (error.kind, error.provider) == (kind, provider)


@pytest.mark.parametrize("text", ["", "the window size changed", "operator mylib::add does not exist"])
def test_other_errors(text):
    assert parse_mismatch(text) is None


def test_any_text_is_safe_to_parse():
    pieces = [
        "a.b",
        ".",
        " ",
        "\n",
        " size changed, may indicate binary incompatibility",
        "C function ",
        "\0",
    ]
    pieces += [" has wrong signature", " (expected ", ", got ", ")", "_ARRAY_API not found", "9"]
    chance = random.Random(5)
    for _ in range(2000):
        text = "".join(chance.choices(pieces, k=chance.randrange(12)))
        if error := parse_mismatch(text):
            assert error.provider
            assert error.text in text
