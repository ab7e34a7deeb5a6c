"""Read the guarded heap in the stopped process. csrc/preload/guard/state.h gives the layout."""

import struct
from bisect import bisect_right
from typing import NamedTuple

from crashguard.collect.stacks import Stacks
from crashguard.facts import Facts
from crashguard.facts.guard import Block, Call, Event, GuardFacts
from crashguard.facts.memory import Module
from crashguard.report.types import Frame
from crashguard.runtime.own_allocators import OWN_ALLOCATORS
from crashguard.target.memory import ProcessMemory, UnreadableError
from crashguard.target.process import Target
from crashguard.target.threads import NativeStack, PythonStack, RawNativeFrame, RawPythonFrame, parse_place

MAGIC = b"crashguard heap1"
NATIVE_FRAMES, PYTHON_FRAMES = 32, 24
DATA_BYTES = 16_384  # The library's variables follow its dynamic section.
MAX_PLACE_BYTES = 8_192
INDEX_SCALES, MAX_DISPLACEMENT = (1, 2, 4, 8), 256

_STATE = struct.Struct("<13Q")
_SLOT = struct.Struct("<4QI12x")
_STACK = struct.Struct(f"<{NATIVE_FRAMES}Q{NATIVE_FRAMES}I{2 * PYTHON_FRAMES}IIHH")
_FREED = 2
_BY_CFI = 1
_MISUSES: dict[int, Event] = {1: "bad-free", 2: "damage-at-free", 3: "damage-at-exit", 4: "wrong-free"}


class _State(NamedTuple):
    is_on: int
    is_before: int
    slots: int
    slot_count: int
    places: int
    buffers: int
    objects: int
    guarded_buffers: int
    guarded_objects: int
    misuse: int
    misuse_thread: int
    misuse_start: int
    misuse_end: int


class _Slot(NamedTuple):
    address: int  # Of this description.
    first: int
    span: int
    start: int
    size: int
    status: int

    def distance_to(self, address: int) -> int:
        return max(self.start - address, address - self.start - self.size, 0)


def examine(facts: Facts, target: Target, library: Module) -> None:
    """Set `facts.guard` if the guarded heap stopped the program; else say how much it could see."""
    if not target.memory:
        return _say(facts, "its blocks cannot be read once the process has ended")
    _, found, rest = target.memory.read_up_to(library.dynamic, DATA_BYTES).partition(MAGIC)
    if not found or not (state := _State._make(_STATE.unpack_from(rest))).is_on:
        return _say(facts, "it was not started in this process")
    heap, is_before = _Heap(state, target, target.memory), bool(state.is_before)
    thread = target.incident.thread
    if facts.signal_name == "SIGABRT" and state.misuse_thread == thread:
        if slot := heap.slot_near(state.misuse_start):
            event = _MISUSES[state.misuse]
            facts.guard = GuardFacts(event, state.misuse_start, state.misuse_end, heap.block(slot), is_before)
    elif facts.signal_code == "SEGV_ACCERR" and (address := facts.fault_address):
        slot = heap.slot_near(address)
        # If a live block itself faults, the program has protected it, or tried to run it.
        if slot and (slot.status == _FREED or not slot.start <= address < slot.start + slot.size):
            raw = target.threads.by_id.get(thread)
            meant = heap.slot_indexed(address, slot, list(raw.registers.values()) if raw else [])
            block = heap.block(meant or slot)
            facts.guard = GuardFacts("access", address, address + 1, block, is_before, meant is not None)
    if not facts.guard:
        _say(facts, _coverage(state, target))


def _say(facts: Facts, reason: str) -> None:
    facts.report["problems"].append({"step": "guarded heap", "reason": reason})


def _coverage(state: _State, target: Target) -> str:
    unseen = (words for part, words in OWN_ALLOCATORS.items() if any(part in m.path for m in target.modules))
    shares = (
        f"it saw no bad access in the {state.guarded_buffers:,} of {state.buffers:,} buffers "
        f"and {state.guarded_objects:,} of {state.objects:,} small Python objects that it guarded."
    )
    return " ".join([shares, *unseen])


class _Heap:
    def __init__(self, state: _State, target: Target, memory: ProcessMemory) -> None:
        self._state, self._memory, self._places = state, memory, target.threads.places
        self._stacks = Stacks(target)

    def slot_near(self, address: int) -> _Slot | None:
        """That of the nearest block, or None for an address outside the guarded heap."""
        indices = range(self._state.slot_count)
        index = bisect_right(indices, address, key=lambda index: self._slot(index).first) - 1
        if index < 0 or address >= (slot := self._slot(index)).first + slot.span:
            return None
        near = [each for each in map(self._slot, indices[max(index - 1, 0) : index + 2]) if each.status]
        return min(near, key=lambda each: each.distance_to(address), default=None)

    def slot_indexed(self, address: int, nearest: _Slot, registers: list[int]) -> _Slot | None:
        """A far miss lands by a stranger, but the registers may still hold the base and the index."""
        if any(not nearest.distance_to(value) for value in registers):
            return None
        bits = 8 * self._memory.word
        signed = (value - (value >> bits - 1 << bits) for value in registers)
        steps = {index * scale for index in signed for scale in INDEX_SCALES}
        for base in registers:
            if any(abs(base + step - address) <= MAX_DISPLACEMENT for step in steps):
                slot = self.slot_near(base)
                if slot and not slot.distance_to(base):
                    return slot
        return None

    def block(self, slot: _Slot) -> Block:
        calls = slot.address + _SLOT.size
        freed = self._call(calls + _STACK.size) if slot.status == _FREED else None
        return Block(slot.start, slot.size, self._call(calls), freed)

    def _slot(self, index: int) -> _Slot:
        address = self._state.slots + index * (_SLOT.size + 2 * _STACK.size)
        return _Slot(address, *_SLOT.unpack(self._memory.read(address, _SLOT.size)))

    def _call(self, address: int) -> Call:
        *words, thread, native_count, python_count = _STACK.unpack(self._memory.read(address, _STACK.size))
        natives = zip(words[:NATIVE_FRAMES][:native_count], words[NATIVE_FRAMES:], strict=False)
        words = words[2 * NATIVE_FRAMES :]
        pythons = zip(words[:PYTHON_FRAMES][:python_count], words[PYTHON_FRAMES:], strict=False)
        native = NativeStack([RawNativeFrame(*pair, 0, _BY_CFI) for pair in natives])
        python = PythonStack([self._python_frame(*pair) for pair in pythons], 0, 0, 0, thread, False, 0)
        frames: list[Frame] = [self._stacks.frame(item) for item in self._stacks.merged(native, [python])]
        return Call(thread, frames)

    def _python_frame(self, place: int, mark: int) -> RawPythonFrame:
        """The place's own address stands in for that of its code object, which may be long gone."""
        address = self._state.places + place
        try:
            line, size = struct.unpack("<II", self._memory.read(address, 8))
            names = self._memory.read(address + 8, min(size, MAX_PLACE_BYTES))
            self._places[address, 0] = parse_place(names, line)
        except (UnreadableError, ValueError):
            pass  # The frame is then shown as unknown.
        return RawPythonFrame(0, mark, address, 0)
