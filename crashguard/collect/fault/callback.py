"""Whether the crash came of calling a ctypes or cffi callback that Python had freed.

A callback is a libffi closure: a few instructions, then pointers to its signature, to the glue function and
to the Python object that owns it. Freeing leaves most of that in place, so the call often gets some way in.
"""

from __future__ import annotations

from itertools import pairwise
from os.path import basename
from typing import Literal

from crashguard.collect.address_space import ModuleIndex
from crashguard.collect.fault.stack import raw_frames, words_between
from crashguard.facts import Facts
from crashguard.facts.fault import DeadCallback
from crashguard.facts.symptoms import is_fault
from crashguard.report.roles import is_libffi, is_significant
from crashguard.sources.record import RawNativeFrame, Record
from crashguard.target.memory import WORD, ProcessMemory, UnreadableError
from crashguard.target.process import Target

MAX_FRAMES = 60

_CLOSURE_BYTES = 64
_THUNK_TYPE = "_ctypes.CThunkObject"


def find_dead_callback(
    facts: Facts, target: Target, record: Record, memory: ProcessMemory
) -> DeadCallback | None:
    modules = ModuleIndex(target.modules)
    if is_fault(facts, "SIGSEGV", "SIGILL", "SIGBUS", "SIGTRAP") and (
        maker := _trampoline(facts, modules, memory)
    ):
        return DeadCallback(maker, "trampoline")
    frames = _closure_frames(facts, raw_frames(record)[:MAX_FRAMES])
    if not frames or "object_type" not in record.interpreter:
        return None
    values = set(facts.registers.values())
    values.update(words_between(frames[0].stack_pointer, frames[-1].stack_pointer, memory))
    counts = [count for value in values if (count := _thunk_count(value, record, memory)) is not None]
    if counts:
        return None if any(counts) else DeadCallback("ctypes", "freed")
    is_inside = any(int(frame["address"] or "0", 16) == frames[-1].address for frame in facts.native_run)
    is_ctypes = not any(_name(frame.address, modules).startswith("_cffi") for frame in frames)
    return DeadCallback("ctypes", "gone") if is_inside and is_ctypes else None


def _name(address: int, modules: ModuleIndex) -> str:
    module = modules.containing(address)
    return basename(module.path) if module else ""


def _trampoline(
    facts: Facts, modules: ModuleIndex, memory: ProcessMemory
) -> Literal["ctypes", "cffi"] | None:
    """A live closure's instructions never fault. The allocator's links overwrite those of a freed one."""
    place = facts.program_counter or 0
    region = facts.maps.containing(place)
    if not region or "x" not in region.permissions or modules.containing(place):
        return None
    start = place & -WORD
    for word in words_between(start, start + _CLOSURE_BYTES, memory):
        target = facts.maps.containing(word)
        if target and "x" in target.permissions and _name(word, modules).startswith(("_ctypes.", "_cffi_")):
            return "cffi" if _name(word, modules).startswith("_cffi_") else "ctypes"
    return None


def _closure_frames(facts: Facts, frames: list[RawNativeFrame]) -> list[RawNativeFrame]:
    """The innermost entry from native code through libffi: the glue, libffi's frames and their caller."""
    named = {int(f["address"], 16): f for f in facts.frames if f["kind"] == "native" and f["address"]}
    in_libffi = [frame.address in named and is_libffi(named[frame.address]) for frame in frames]
    start = 0
    for index, (inner, outer) in enumerate(pairwise(in_libffi)):
        if outer and not inner:
            start = index
        if inner and not outer:
            run = [named.get(frame.address) for frame in frames[start : index + 1]]
            if any(frame and (frame["function"] or "").startswith("ffi_call") for frame in run):
                return []  # A call out of Python.
            return frames[max(start - 1, 0) : index + 2]
        frame = named.get(frames[index].address)
        if frame and is_significant(frame, facts.report):
            return []
    return []


def _thunk_count(address: int, record: Record, memory: ProcessMemory) -> int | None:
    """The reference count of the ctypes closure object at this address, if there is or was one."""
    layout = record.interpreter
    try:
        kind = memory.integer(address + layout["object_type"])
        if address % WORD or memory.c_string(memory.integer(kind + layout["type_name"]), 32) != _THUNK_TYPE:
            return None
        if record.facts.get("free_threaded") == "1":  # A local count, and a shared one above two flag bits.
            count = memory.integer(address + WORD + 4, 4) + (memory.integer(address + WORD + 8) >> 2)
        else:
            count = memory.integer(address, 4)
        # Other structures point at the type too, but only a live closure points back.
        closure = memory.integer(address + layout["object_size"] + WORD)
        is_live = address in words_between(closure, closure + _CLOSURE_BYTES, memory)
        return count if is_live or not count else None
    except UnreadableError:
        return None
