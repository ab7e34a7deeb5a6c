"""Find an extension that was built for another NumPy or Python, loaded all the same, and then crashed."""

from __future__ import annotations

import re
from os.path import basename, dirname

from crashguard.collect.loader import build_marks as marks
from crashguard.collect.loader.loaded import Loaded
from crashguard.facts import Facts
from crashguard.facts.builds import (
    NumpyTie,
    OldNumpyUser,
    OtherPython,
    PythonSign,
    python_of_tag,
    running_python,
)
from crashguard.facts.memory import Module
from crashguard.facts.symptoms import symptom_of
from crashguard.report.types import NativeFrame
from crashguard.runtime.mismatch_messages import tag_of
from crashguard.target.process import Target

_FIRST_ARGUMENT = ("rdi", "x0", "r0")
_ARRAY_CODE = r"pybind11::(array|dtype|detail::(npy_|eigen_|type_caster<Eigen::))"
_API_SLOTS = range(40, 400)  # Those of NumPy's functions. A lower offset is more likely that of a field.
_TABLE_WORDS = 16


def old_numpy_user(
    extension: str, numpy: Module, frames: list[NativeFrame], facts: Facts, target: Target
) -> OldNumpyUser | None:
    """`frames` are the crashed stack's, from the innermost to the extension's last."""
    tie = _numpy_tie(extension, numpy, frames, facts, target)
    constants = marks.section_of(extension) if tie else b""
    if not tie or not marks.is_for_numpy_1(constants):
        return None
    # NumPy 2 refuses its C API to NumPy 1's `import_array`, but not to pybind11, which asks another module.
    was_refused = b"numpy.core._multiarray_umath" in constants
    if tie == "no-table" and not was_refused:
        return None
    return OldNumpyUser(extension, numpy.path, tie, b"pybind11" in constants and not was_refused)


def _numpy_tie(
    extension: str, numpy: Module, frames: list[NativeFrame], facts: Facts, target: Target
) -> NumpyTie | None:
    symptom = symptom_of(facts)
    libraries = [frame["library"] for frame in frames if frame["library"]]
    if symptom == "null-call" and libraries[0] == extension:
        if _has_numpy_in_hand(numpy, facts, target):
            return "table"
        return "inside" if _reads_arrays(frames) else "null"
    if numpy.path in libraries or _reads_arrays(frames):
        return "inside" if symptom != "abort" else None
    if libraries[0] != extension:
        return None
    if facts.signal_code == "FPE_INTDIV":
        return "division"
    slot, rest = divmod(facts.fault_address or 0, target.memory.word if target.memory else 8)
    return "no-table" if symptom == "null-access" and slot in _API_SLOTS and not rest else None


def _reads_arrays(frames: list[NativeFrame]) -> bool:
    return any(re.match(_ARRAY_CODE, frame["function"] or "") for frame in frames)


def _has_numpy_in_hand(numpy: Module, facts: Facts, target: Target) -> bool:
    """Whether the call's first argument is an object of NumPy's, or a register still has the table."""
    if not (memory := target.memory):
        return False
    for name, value in facts.registers.items():
        region = facts.maps.containing(value)
        if not region or "w" not in region.permissions:
            continue
        words = memory.words_between(value, value + _TABLE_WORDS * memory.word)
        are_numpys = [numpy.start <= word < numpy.end for word in words]
        if 0 in words and sum(are_numpys) >= _TABLE_WORDS // 2:
            return True
        if name in _FIRST_ARGUMENT and any(are_numpys[target.layout.object_type // memory.word :][:1]):
            return True
    return False


def other_python(extension: str, loaded: Loaded, facts: Facts) -> OtherPython | None:
    running = running_python(facts.report)
    version, sign = _built_for(extension, loaded)
    return OtherPython(extension, version, sign) if version and running and version != running else None


def _built_for(extension: str, loaded: Loaded) -> tuple[str | None, PythonSign]:
    image = loaded.image(extension)
    for name in image.needed if image else ():
        if match := re.match(r"libpython(\d\.\d+t?)", name):
            return match[1], "libpython"
    if tag := tag_of(extension):
        return python_of_tag(tag), "name"
    if ".abi3" in basename(extension) or basename(dirname(extension)) == "lib-dynload":
        return None, "name"
    from crashguard.collect.loader.installs import wheel_abis

    if abis := wheel_abis(extension):
        return python_of_tag(abis.pop()) if len(abis) == 1 else None, "wheel"
    return marks.python_of_headers(extension), "headers"
