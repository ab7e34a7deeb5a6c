"""Errors of mismatched builds, with their tracebacks, in a pasted log."""

import io

import pytest

from crashguard.report.errors import InputError
from crashguard.reporter.finish import finish
from crashguard.sources.log import read_log

TRACEBACK = """\
Traceback (most recent call last):
  File "/app/main.py", line 2, in <module>
    import cv2
  File "/env/lib/python3.11/site-packages/cv2/__init__.py", line 4, in <module>
    from ._native import run
"""
WARNING = (
    "A module that was compiled using NumPy 1.x cannot be run in\nNumPy 2.1.3 as it may crash. To support\n"
)
REFUSED = f"{WARNING}{TRACEBACK}AttributeError: _ARRAY_API not found\n"
FAILED = f"{TRACEBACK}ImportError: numpy.core.multiarray failed to import\n"
SIZE = "size changed, may indicate binary incompatibility. Expected 96 from C header, got 88 from PyObject\n"


def read(text):
    return read_log(io.BufferedReader(io.BytesIO(text.encode())), "log")


@pytest.mark.parametrize(
    ("text", "confidence", "said"),
    [
        (
            REFUSED + FAILED,
            "high",
            "An extension of cv2 was built for NumPy 1, and cannot run with NumPy 2.1.3",
        ),
        (REFUSED + "Epoch 1\n", "medium", "built for NumPy 1"),
        (FAILED, "medium", "Check that `import numpy` works"),
        (f"{TRACEBACK}ValueError: numpy.dtype {SIZE}", "high", "`pip install 'numpy<2'`"),
        (f"{TRACEBACK}ValueError: numpy.ndarray {SIZE}", "high", "a newer NumPy"),
        (f"{TRACEBACK}ValueError: greenlet.greenlet {SIZE}", "high", "another release of greenlet"),
        (
            "RuntimeError: module compiled against API version 0x10 but this version of numpy is 0xe\n"
            + FAILED,
            "high",
            "`pip install --upgrade 'numpy<2'`",
        ),
    ],
)
def test_mismatch(text, confidence, said):
    reading = read(text)

    [found] = finish(reading.facts)["findings"]
    assert (reading.failures, found["id"], found["confidence"]) == (1, "abi-mismatch", confidence)
    assert said in f"{found['summary']} {found['advice']}"
    assert not any(
        "cv2" in command for command in found["advice"].split("`")[1::2]
    )  # It is no package's name.


def test_numpy_that_did_not_load_is_the_cause():
    text = (
        f"{TRACEBACK}ImportError: libblas.so.3: cannot open shared object file: No such file or directory\n"
    )

    assert finish(read(text + FAILED).facts)["findings"][0]["id"] == "missing-library"


@pytest.mark.parametrize(
    "text",
    [
        f"<frozen importlib._bootstrap>:241: RuntimeWarning: numpy.ufunc {SIZE}",
        f"ModuleNotFoundError: No module named 'numpy'\n{FAILED}",
        f"{TRACEBACK}RuntimeError: NetCDF: HDF error\n",
        '    raise ImportError("numpy.core.multiarray failed to import")\n',
    ],
)
def test_no_mismatch(text):
    with pytest.raises(InputError):
        read(text)


@pytest.mark.parametrize(
    ("caller", "ids"), [("libtree-5e6f7a8b.so.2", ["duplicate-runtime"]), ("libbush.so", [])]
)
def test_two_copies_in_a_backtrace(caller, ids):
    text = f"""\
Program received signal SIGSEGV, Segmentation fault.
#0  0x00007ffff714af7a in tree_first () from /a/libtree-1a2b3c4d.so.1
#1  0x00007ffff724af7a in walk () from /b/{caller}
"""
    findings = finish(read(text).facts)["findings"]

    assert [each["id"] for each in findings if each["level"] == "cause"] == ids
