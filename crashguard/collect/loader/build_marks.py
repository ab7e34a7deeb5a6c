"""What an extension's binary tells of the NumPy and the Python that it was built for."""

from __future__ import annotations

import re

from crashguard.binaries.elf import open_elf
from crashguard.binaries.source import CorruptError

MAX_SECTION_BYTES = 64 << 20
MAX_PATHS_BYTES = 1 << 20


def section_of(path: str, name: str = ".rodata", limit: int = MAX_SECTION_BYTES) -> bytes:
    try:
        return open_elf(path).start_of(name, limit)
    except (OSError, CorruptError):
        return b""


def is_for_numpy_1(constants: bytes) -> bool | None:
    """By the module from which it takes the C API, which NumPy 2 moved. None if it takes none.

    NumPy 2's headers try numpy._core first, and pybind11 from 2.12 asks NumpyVersion which to take.
    """
    if b"_ARRAY_API" not in constants:
        return None
    if b"numpy._core" in constants or b"NumpyVersion" in constants:
        return False
    return True if re.search(rb"numpy\.core\._?multiarray", constants) else None


def oldest_numpy(constants: bytes) -> str | None:
    """NPY_FEATURE_VERSION_STRING, which newer headers put in the text of an error."""
    match = re.search(rb"C-API version 0x%x \(NumPy (\d{1,4}\.\d{1,4})\)", constants)
    return match[1].decode() if match else None


def python_of_headers(path: str) -> str | None:
    """The version in the folder of Python.h, where debug information or an `assert` has kept that."""
    for name in (".debug_line_str", ".debug_line", ".rodata"):
        if match := re.search(rb"include/python(3\.\d{1,2}t?)", section_of(path, name, MAX_PATHS_BYTES)):
            return match[1].decode()
    return None
