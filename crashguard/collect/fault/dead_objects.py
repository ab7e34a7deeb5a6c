"""A Python object that was freed while something still referred to it, and who could have done that."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from crashguard.collect.fault import loads, uses
from crashguard.collect.fault.stack import working_words
from crashguard.facts import Facts
from crashguard.facts.lifetimes import DeadObject
from crashguard.report.roles import crashed_thread
from crashguard.target.allocators import Allocators
from crashguard.target.memory import UnreadableError
from crashguard.target.objects.frames import RunningFrame
from crashguard.target.objects.heap import Heap, Type
from crashguard.target.process import LiveFrame, Target

MAX_FRAMES = 8
FEW_REFERENCES = 8  # A sound interpreter has more than a hundred to each singleton.
MAX_NEW_REFERENCES = 7  # A link of the free list is aligned, so up to this many still show in it.


def find_dead_object(facts: Facts, target: Target, heap: Heap) -> DeadObject | None:
    thread = crashed_thread(facts.report)
    frames = uses.working_frames(thread, facts, target) if thread else []
    found = next(_Search(facts, target, heap).dead_objects(frames), None)
    if not found:
        return None
    from crashguard.collect.fault.suspects import with_suspects

    return with_suspects(*found, facts, target, heap)


class _Search:
    def __init__(self, facts: Facts, target: Target, heap: Heap) -> None:
        self._facts, self._target, self._heap = facts, target, heap
        self._allocators = Allocators(heap.memory, facts.maps)

    def dead_objects(self, frames: list[LiveFrame]) -> Iterator[tuple[int, DeadObject]]:
        """With their addresses, the best evidence first."""
        facts, heap, layout = self._facts, self._heap, self._heap.layout
        has_counts = layout.thread_error_type is not None  # From 3.12 on, singletons are immortal.
        for name, address in (
            ("None", layout.the_none),
            ("True", layout.the_true),
            ("False", layout.the_false),
        ):
            # Reporting the fatal error moves the count a little, either way.
            if has_counts and abs(heap.memory.integer(address, signed=True)) < FEW_REFERENCES:
                yield address, DeadObject("singleton", name)
        for use in self._variables(frames):
            its_type = heap.type_of(use.address)
            if its_type and (not heap.references(use.address) or self._is_listed(use.address, its_type)):
                yield (
                    use.address,
                    DeadObject("variable", its_type.full_name, variable=use.name, place=use.place),
                )
        for address in loads.sources(facts, self._target, heap.memory):
            if (its_type := heap.type_of(address)) and self._is_listed(address, its_type):
                yield address, DeadObject("read", its_type.full_name)
        in_registers = facts.registers.values()
        for address in dict.fromkeys((*in_registers, *working_words(self._target, MAX_FRAMES))):
            if its_type := self._revived_type(address):
                yield address, DeadObject("revived", its_type.full_name, address in in_registers)

    def _variables(self, frames: list[LiveFrame]) -> Iterator[uses.Use]:
        yield from (use for use in uses.current_uses(frames, self._heap) if use.name)
        for live in frames:
            with contextlib.suppress(UnreadableError):
                for name, address in RunningFrame(self._heap, live).variables().items():
                    yield uses.Use(name, address, uses.place_of(live))

    def _is_listed(self, address: int, its_type: Type) -> bool:
        """Whether its block is free. A PyGC_Head comes before the object, and a managed dict before that."""
        layout, word = self._heap.layout, self._heap.word
        head = 2 * word * bool(its_type.flags & layout.flag_collected)
        starts = [address - head - extra for extra in ((0, 2 * word) if head else (0,))]
        if block := self._allocators.free_pool_block(address):
            return block[0] in starts and address + its_type.basic_size <= sum(block)
        return any(map(self._allocators.glibc_list_of, starts))

    def _revived_type(self, address: int) -> Type | None:
        """Pointers to dead objects are left over everywhere. But nothing sound takes a reference to one."""
        if address % self._heap.word or not self._allocators.is_heap(address):
            return None
        block = self._allocators.free_pool_block(address)
        its_type = self._heap.type_of(address) if block else None
        # A tuple that is resized leaves its old block with a count of 1.
        if not block or not its_type or "tuple" in its_type.layouts or not self._is_listed(address, its_type):
            return None
        count = self._heap.references(address)
        is_revived = (
            count % (MAX_NEW_REFERENCES + 1) if address == block[0] else 0 < count <= MAX_NEW_REFERENCES
        )
        return its_type if is_revived else None
