"""Whether the crash came of calling a ctypes or cffi callback that Python had freed.

A callback is an ffi_closure (ffi.h): a trampoline, then pointers to its ffi_cif, to the glue function and
to the Python object that owns it. Freeing leaves most of that in place, so the call often gets some way in.
"""

from __future__ import annotations

from itertools import pairwise
from typing import Literal

from crashguard.collect.fault.stack import raw_frames
from crashguard.facts import Facts
from crashguard.facts.fault import DeadCallback
from crashguard.facts.symptoms import is_fault
from crashguard.report.roles import is_libffi, is_significant
from crashguard.target.memory import ProcessMemory, UnreadableError
from crashguard.target.objects.heap import Heap, heap_of
from crashguard.target.process import Target
from crashguard.target.threads import RawNativeFrame

MAX_FRAMES = 60

_CLOSURE_BYTES = 64
_THUNK_TYPE = "_ctypes.CThunkObject"


def find_dead_callback(facts: Facts, target: Target, memory: ProcessMemory) -> DeadCallback | None:
    if is_fault(facts, "SIGSEGV", "SIGILL", "SIGBUS", "SIGTRAP") and (
        maker := _trampoline(facts, target, memory)
    ):
        return DeadCallback(maker, "trampoline")
    frames = _closure_frames(facts, raw_frames(target)[:MAX_FRAMES])
    if not frames or not (heap := heap_of(target)):
        return None
    values = set(facts.registers.values())
    values.update(memory.words_between(frames[0].stack_pointer, frames[-1].stack_pointer))
    counts = [count for value in values if (count := _thunk_count(value, heap)) is not None]
    if counts:
        return None if any(counts) else DeadCallback("ctypes", "freed")
    is_inside = any(int(frame["address"] or "0", 16) == frames[-1].address for frame in facts.native_run)
    is_ctypes = not any(target.library_name(frame.address).startswith("_cffi") for frame in frames)
    return DeadCallback("ctypes", "gone") if is_inside and is_ctypes else None


def _trampoline(facts: Facts, target: Target, memory: ProcessMemory) -> Literal["ctypes", "cffi"] | None:
    """A live closure's instructions never fault. The allocator's links overwrite those of a freed one."""
    place = facts.program_counter or 0
    region = facts.maps.containing(place)
    if not region or "x" not in region.permissions or target.module_at(place):
        return None
    start = place & -memory.word
    for word in memory.words_between(start, start + _CLOSURE_BYTES):
        glue = facts.maps.containing(word)
        if glue and "x" in glue.permissions and target.library_name(word).startswith(("_ctypes.", "_cffi_")):
            return "cffi" if target.library_name(word).startswith("_cffi_") else "ctypes"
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


def _thunk_count(address: int, heap: Heap) -> int | None:
    """The reference count of the ctypes closure object at this address, if there is or was one."""
    memory, layout = heap.memory, heap.layout
    try:
        kind = memory.integer(address + layout.object_type)
        if (
            address % memory.word
            or memory.c_string(memory.integer(kind + layout.type_name), 32) != _THUNK_TYPE
        ):
            return None
        count = heap.references(address)
        # Other structures point at the type too, but only a live closure points back.
        closure = memory.integer(address + layout.object_size + memory.word)
        is_live = address in memory.words_between(closure, closure + _CLOSURE_BYTES)
        return count if is_live or not count else None
    except UnreadableError:
        return None
