"""What is known of builds that do not go together, and of how they were installed."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Literal, NamedTuple

from crashguard.report.types import Frame, Package, ReportData

if TYPE_CHECKING:
    from crashguard.runtime.mismatch_messages import Mismatch

# "table": it called a slot of NumPy's C API that is now empty. "inside": it failed in code that reads
# arrays. "division": by an item size, which it finds to be 0. "no-table": it read a slot of a C API that it
# never got. "null": it used some null pointer.
NumpyTie = Literal["table", "inside", "division", "no-table", "null"]
# Where an extension tells which Python it is for.
PythonSign = Literal["name", "libpython", "wheel", "headers"]
# "object": the crashed code has in hand an object that points into the other copy. "wrapper": or one that a
# Python object of the other's holds. "api": as before, and it came through the other's C API.
# "nearby": such an object is on the stack, perhaps from an earlier call. "stack": both copies are running.
# "linked": a caller is linked to the other copy, and got here through a namesake of its own dependency.
CopyTie = Literal["object", "wrapper", "api", "linked", "stack", "nearby"]


class Install(NamedTuple):
    """A package, and what a command that changes it must know."""

    package: Package
    name: str | None = None  # As its installer knows it. None if no index is known to have it.
    tool: str = "pip"  # Or uv, conda, mamba or micromamba.
    place: str | None = None  # The environment's Python, or conda's prefix.
    target: str | None = None  # A folder outside any environment, as `pip install --target` fills.
    requires: tuple[tuple[str, str], ...] = ()  # Each unconditional dependency's name and version specifier.
    may_be_built_here: bool = False


class Unfit(NamedTuple):
    """An extension that refused what is loaded. From a log there is little but the error."""

    error: Mismatch
    extension: str | None = None
    importer: str | None = None  # The Python file that imported it.
    provider: str | None = None  # A file of the package that is not as expected.
    is_for_numpy_1: bool | None = None  # By its binary.
    oldest_numpy: str | None = None  # The oldest that it takes, where it says.


class OldNumpyUser(NamedTuple):
    """An extension for NumPy 1 that crashed under a later one."""

    extension: str
    numpy: str
    tie: NumpyTie
    uses_pybind11: bool


class OtherPython(NamedTuple):
    extension: str
    version: str  # Such as 3.10 or 3.13t.
    sign: PythonSign


class SecondCopy(NamedTuple):
    """The crash is in `library`, and `other` has the same functions."""

    library: str
    other: str
    functions: list[str]  # Demangled. Those on the crashed stack are first.
    do_differ: bool
    tie: CopyTie
    caller: str | None = None  # The library that the tie runs through.
    type_name: str | None = None  # Of the Python object.


def canonical(name: str) -> str:
    """A distribution's name as PEP 503 compares it."""
    return re.sub(r"[-_.]+", "-", name).lower()


def release(version: str | None) -> tuple[int, ...]:
    """The leading numbers, without an epoch: (1, 24, 2) for Debian's 1:1.24.2-1."""
    match = re.match(r"(?:\d+[:!])?(\d{1,9}(?:\.\d{1,9})*)", version or "")
    return tuple(map(int, match[1].split("."))) if match else ()


def python_of_tag(tag: str) -> str | None:
    """3.10 for cpython-310-x86_64-linux-gnu or cp310, and 3.13t for a free-threaded build."""
    match = re.match(r"(?:cpython-|cp)(\d)(\d{1,2})(t?)", tag)
    return f"{match[1]}.{match[2]}{match[3]}" if match else None


def running_python(report: ReportData) -> str | None:
    """In the same form."""
    python = report["python"]
    minor = ".".join(map(str, release(python.get("version"))[:2]))
    return minor + "t" * bool(python.get("free_threaded")) if minor else None


def failed_import(frames: list[Frame]) -> tuple[str | None, list[str]]:
    """The file with the innermost import, and the modules that it may have been loading, likeliest first.

    A relative name keeps its dots. Cython gives an extension's start-up a frame of its own.
    """
    names: list[str] = []
    for frame in frames:
        if frame["kind"] != "python":
            continue
        file, function, source = frame["file"] or "", frame["function"] or "", frame["source"] or ""
        if function.startswith("init "):
            names = names or [function.removeprefix("init ")]
        elif file.endswith(".py") and not re.search(r"/importlib/|/numpy/core/", file):
            if match := re.match(r"\s*from ([\w.]+) import \(?(\w*)", source):
                names += [f"{match[1].rstrip('.') or match[1][1:]}.{match[2]}", match[1]]
            elif match := re.match(r"\s*import ([\w.]+)", source):
                names.append(match[1])
            return file, [name for name in names if not name.endswith(".")]
    return None, names
