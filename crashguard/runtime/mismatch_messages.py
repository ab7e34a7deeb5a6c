"""Recognise the errors with which an extension, once loaded, refuses what it was not built for."""

import os
import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

MismatchKind = Literal[
    "numpy-1",  # It was built for NumPy 1, and met a later one.
    "numpy-newer",  # It was built for a newer NumPy.
    "numpy",  # `import_array` failed, and the reason was dropped.
    "layout",  # A type of another module is not as its header had it.
    "function",  # Nor is a function that it shares with other Cython modules.
    "operators",  # A companion of PyTorch could not load its library, and dropped the reason.
    "python",
    "two-copies",  # Two packages that share objects each have a copy of one library.
    "any-error",  # All that a library says of any trouble. It counts only if `has_namesake`.
]


class Mismatch(NamedTuple):
    kind: MismatchKind
    text: str
    provider: str  # The top-level module that is not as expected, if it is one.
    subject: str | None = None  # The type, function or library.
    expected: str | None = None
    found: str | None = None
    user: str | None = None  # The top-level module that expects otherwise, if the text says.


_PROVIDER = r"(?P<provider>\w{1,200})(?:\.\w{1,200}){0,20}"
_NUMPY_FOUND = r"(?P<found>\d{1,4}(?:\.\w{1,20}){1,3})"
# Each has words that it must hold, which spare other errors the compiling of its pattern. Surest first.
# From Cython's Utility/ImportExport.c, NumPy's __multiarray_api.h and core/_multiarray_umath.py,
# pybind11's detail/common.h and numpy.h, and the messages of PyTorch, xmlsec, netCDF and h5py.
_FORMS: tuple[tuple[MismatchKind, str, str], ...] = (
    (
        "layout",
        " size changed",
        rf"(?P<subject>{_PROVIDER}) size changed, may indicate binary incompatibility"
        r"(?:\. Expected (?P<expected>\d{1,9})(?: from C header)?, got (?P<found>\d{1,9})[\d-]*"
        r"(?: from PyObject)?)?",
    ),
    ("layout", " wrong size", rf"(?P<subject>{_PROVIDER}) has the wrong size, try recompiling"),
    (
        "function",
        " does not export",
        rf"{_PROVIDER} does not export expected C (?:function|variable) (?P<subject>\w+)",
    ),
    (
        "function",
        " wrong signature",
        rf"C (?:function|variable) (?P<subject>{_PROVIDER}) has wrong signature"
        r"(?: \(expected (?P<expected>.{1,500}?), got (?P<found>.{1,500})\))?",
    ),
    (
        "numpy-1",
        "using NumPy 1.x",
        rf"A module that was compiled using NumPy 1\.x cannot be run in(?:\s+NumPy {_NUMPY_FOUND})?",
    ),
    (
        "numpy-1",
        "PYBIND11_NUMPY_1_ONLY",
        r"This extension was built with PYBIND11_NUMPY_1_ONLY defined, but NumPy 2 is used",
    ),
    (
        "numpy-1",
        "against ABI version",
        r"module compiled against ABI version 0x1000009 but this version of numpy is 0x2\w+",
    ),
    (
        "numpy-newer",
        "module compiled against A",
        r"module compiled against A[BP]I version \w+ but this version of numpy is \w+",
    ),
    (
        "numpy-newer",
        "NumPy C-API version",
        r"module was compiled against NumPy C-API version \w+ \(NumPy (?P<expected>\d{1,4}\.\d{1,4})\) "
        r"but the running NumPy has C-API version \w+",
    ),
    ("numpy-1", "_API not found", r"_(?:ARRAY|UFUNC)_API not found"),
    (
        "numpy",
        " failed to import",
        r"(?:numpy\._?core\.(?:multiarray|umath|_multiarray_umath)|_multiarray_umath) failed to import",
    ),
    ("numpy", "Numpy is not available", r"Numpy is not available"),
    (
        "python",
        "Python version mismatch",
        r"Python version mismatch: module was compiled for Python (?P<expected>\d\.\d{1,3}), "
        r"but the interpreter version is incompatible: (?P<found>\d(?:\.\d{1,3}){1,2})",
    ),
    (
        "operators",
        "operator torch",
        r"operator (?P<subject>(?P<user>(?P<provider>torch)(?:vision|audio|text))::\w+) does not exist",
    ),
    (
        "two-copies",
        " library version mismatch",
        r"(?P<provider>\w{1,99}) & (?P<user>\w{1,99}) (?P<subject>\w{1,99}) library version mismatch",
    ),
    ("any-error", "HDF", r"NetCDF: (?P<subject>HDF) error"),
    ("any-error", "error in H5", r"Unspecified error in (?P<subject>H5)\w+"),
)
STEMS = {"HDF": "libhdf5", "H5": "libhdf5"}  # By the `subject` of an "any-error".
_TAGGED = r"\.((?:cpython-|cp|pypy)\d[\w-]*)\.(?:so|pyd)"


def parse_mismatch(text: str) -> Mismatch | None:
    """The surest such error that the text holds, whatever stands around it."""
    for kind, words, pattern in _FORMS:
        if words in text and (match := re.search(rf"(?<![\w.]){pattern}", text)):
            parts = match.groupdict()
            provider = parts.get("provider") or ("numpy" if kind.startswith("numpy") else "")
            return Mismatch(kind, match[0], provider, *map(parts.get, Mismatch._fields[3:]))
    return None


def has_namesake(stem: str) -> bool:
    """Whether two wheels' copies of a library are loaded, and a part of one stands in for the other's."""
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        loaded = {line[line.find("/") : -1] for line in maps if f"/{stem}" in line}
    parts = {f"{os.path.dirname(one)}/{os.path.basename(other)}" for one in loaded for other in loaded}
    return any(map(os.path.exists, parts - loaded))


def tag_of(path: str) -> str | None:
    """What an extension's file name says that it was built for (PEP 3149): cpython-310-x86_64-linux-gnu."""
    match = re.search(rf"{_TAGGED}$", path)
    return match[1] if match else None


def passed_over(module: str, folders: Iterable[str]) -> str | None:
    """For a module that was not found: its file, if that is there with the tag of another Python."""
    from importlib.machinery import EXTENSION_SUFFIXES

    *parents, name = module.split(".")
    for folder in folders:
        folder = os.path.join(folder or ".", *parents)
        try:
            files = [file for file in os.listdir(folder) if file.startswith(f"{name}.")]
        except (OSError, ValueError):
            continue
        if any(file[len(name) :] in (".py", *EXTENSION_SUFFIXES) for file in files):
            return None
        if others := [file for file in files if re.fullmatch(_TAGGED, file[len(name) :])]:
            return os.path.abspath(os.path.join(folder, max(others)))
    return None
