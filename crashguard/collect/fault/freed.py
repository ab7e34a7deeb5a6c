"""Whether the bad pointer leads into memory that was freed, or was read from there."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from itertools import islice

from crashguard.collect.fault import loads, uses
from crashguard.collect.fault.stack import words_in_hand
from crashguard.facts import Facts
from crashguard.facts.lifetimes import Fate, FreedMemory, Holder, Mention
from crashguard.facts.memory import Region
from crashguard.facts.symptoms import NULL_PAGES
from crashguard.report.roles import crashed_thread, is_users_own
from crashguard.target.allocators import Allocators
from crashguard.target.memory import UnreadableError
from crashguard.target.objects import arrays
from crashguard.target.objects.handles import is_bare_handle, native_pointers
from crashguard.target.objects.heap import Heap, Object
from crashguard.target.process import Target

MAX_OWN_FRAMES = 6
MAX_BASES = 8
MAX_SEARCHED_BYTES = 16 << 20
MAX_GAP = 64 << 30

_PAGE = 4096
_STRUCTURE_BYTES = 256
_ARENA_ALIGNMENT = 64 << 20  # HEAP_MAX_SIZE, for the heaps of glibc's other arenas.
# Where the data of a block that malloc mapped by itself starts: bare, in a bytes object, or aligned.
_DATA_OFFSETS = (0x10, 0x20, 0x30, 0x40)
_DEAD_BYTE = 0xDD  # PYMEM_DEADBYTE, in Include/internal/pycore_pymem.h.


def find_freed_memory(facts: Facts, target: Target, heap: Heap) -> FreedMemory | None:
    search = _Search(facts, target, heap)
    found = [*search.by_holders(), *search.by_registers()]
    return max(found, key=lambda each: (each.is_certain, bool(each.holder)), default=None)


class _Search:
    def __init__(self, facts: Facts, target: Target, heap: Heap) -> None:
        self._facts, self._target, self._heap, self._memory = facts, target, heap, heap.memory
        self._allocators = Allocators(heap.memory, facts.maps)
        self._bad = {value for value in loads.bad_pointers(facts) if value >= NULL_PAGES}
        self._in_hand = {*words_in_hand(facts, target), facts.freed_pointer or 0}
        self._room = MAX_SEARCHED_BYTES
        self._sources = list(loads.sources(facts, target, heap.memory))

    def by_holders(self) -> Iterator[FreedMemory]:
        """An object may keep a dangling pointer that nothing follows, so the crash must have it in hand."""
        facts, thread = self._facts, crashed_thread(self._facts.report)
        frames = uses.working_frames(thread, facts, self._target) if thread else []
        for use in uses.current_uses(frames, self._heap):
            with contextlib.suppress(UnreadableError):
                value = self._heap.object_at(use.address)
                owner, fate = _owner_of(value)
                if fate and self._bad and not facts.maps.containing(facts.fault_address or 0):
                    yield FreedMemory(
                        "unmapped", True, holder=self._holder(use, value, owner)._replace(fate=fate)
                    )
                for pointer in native_pointers(value):
                    where = self._allocators.free_list_of(pointer)
                    # A value with no name may be left over from an earlier line.
                    is_held = pointer in (self._in_hand if use.name else self._sources)
                    if where and (is_held or (use.name and is_bare_handle(value))):
                        yield FreedMemory("listed", is_held, pointer, where, self._holder(use, value, owner))
                    elif self._shares_hole_with_fault(pointer):
                        holder = self._holder(use, value, owner)
                        # A bare pointer may be computed, and have left its block.
                        if holder.released or pointer % _PAGE in _DATA_OFFSETS or not is_bare_handle(value):
                            yield FreedMemory("unmapped", bool(holder.released), pointer, holder=holder)

    def by_registers(self) -> Iterator[FreedMemory]:
        for source in self._sources:
            block = self._allocators.free_pool_block(source)
            if where := self._allocators.free_list_of(block[0] if block else source):
                yield FreedMemory("listed", True, source, where)
        for value in self._bad:
            if self._allocators.is_tcache_key(value):
                yield FreedMemory("mark", True, where="glibc's tcache key")
            elif set(value.to_bytes(self._heap.word, "little")[1:]) == {_DEAD_BYTE}:
                yield FreedMemory("mark", True, where="the filler of Python's debug allocator")
            elif chunk := next(self._chunks_linking_to(value), None):
                # malloc leaves the link in a block that it hands out again, for whoever does not set it.
                is_free = bool(self._allocators.glibc_list_of(chunk))
                yield FreedMemory("mark", is_free, chunk, "a mangled link of glibc's free lists")
        if self._bad and not self._facts.maps.containing(self._facts.fault_address or 0):
            yield from (FreedMemory("unmapped", False, each) for each in islice(self._kept_starts(), 1))

    def _kept_starts(self) -> Iterator[int]:
        """Pointers to the data of a large block that a structure keeps. A wild one is only computed."""

        def is_start(pointer: int) -> bool:
            return pointer % _PAGE in _DATA_OFFSETS and self._shares_hole_with_fault(pointer)

        stack = self._facts.maps.containing(self._facts.stack_pointer or 0)
        for structure in filter(self._allocators.is_heap, self._in_hand):
            if self._facts.maps.containing(structure) != stack:
                yield from filter(
                    is_start, self._memory.words_between(structure, structure + _STRUCTURE_BYTES)
                )
        heaps = [(each.start, each.end) for each in self._facts.maps if _is_malloc_heap(each)]
        yield from (each for each in self._in_hand if is_start(each) and any(self._places_of(each, heaps)))

    def _shares_hole_with_fault(self, pointer: int) -> bool:
        """Whether it leads to the fault through unmapped memory, in the area where `mmap` puts things."""
        address, maps = self._facts.fault_address, self._facts.maps
        if not address or not NULL_PAGES <= pointer <= address or maps.containing(pointer):
            return False
        above = maps.around(pointer, 0, 1)
        is_in_area = (
            bool(above) and above[0].start - pointer < MAX_GAP and above[0].path not in ("[stack]", "[heap]")
        )
        return is_in_area and address < above[0].start and (pointer >> 32 > 0 or self._heap.word == 4)

    def _chunks_linking_to(self, value: int) -> Iterator[int]:
        """PROTECT_PTR leaves a link's top bits. For the end of a list it gives the chunk's page number."""
        heaps = [each for each in self._facts.maps if _is_malloc_heap(each)]
        spans = [(value << 12, value + 1 << 12) for each in heaps if each.start <= value << 12 < each.end]
        if not self._facts.maps.containing(value):
            spans += [(each.start, each.end) for each in heaps if value >> 36 == each.start >> 36]
        places = (place for place in self._places_of(value, spans) if not place % (2 * self._heap.word))
        return (place for place in places if self._allocators.is_link(place, value))

    def _places_of(self, value: int, spans: list[tuple[int, int]]) -> Iterator[int]:
        """The first in each span, for as long as the budget for all searches lasts."""
        for start, end in spans:
            content = self._memory.read_up_to(start, min(end - start, self._room))
            self._room -= len(content)
            if (at := content.find(value.to_bytes(self._heap.word, "little"))) >= 0:
                yield start + at

    def _holder(self, use: uses.Use, value: Object, owner: Object | None) -> Holder:
        thread = crashed_thread(self._facts.report)
        frames = uses.live_frames(thread, self._facts, self._target) if thread else ()
        own = [live for live in frames if is_users_own(live.frame)][:MAX_OWN_FRAMES]
        wanted = (value.address, owner.address if owner else 0)
        earlier = (each for live in own for each in uses.earlier_uses(live, self._heap))
        release = next((each for each in earlier if each.address in wanted and each.releases), None)
        mention = Mention(release.place, release.call or "") if release else None
        return Holder(use.name, value.type.name, owner.type.name if owner else None, released=mention)


def _is_malloc_heap(region: Region) -> bool:
    is_arena = not region.path and region.permissions == "rw-p" and not region.start % _ARENA_ALIGNMENT
    return is_arena or region.path == "[heap]"


def _owner_of(value: Object) -> tuple[Object | None, Fate | None]:
    """What is meant to keep an ndarray's memory, and whether that has let go of it."""
    if not value.is_a("numpy.ndarray"):
        return None, None
    data, owner = arrays.data_and_base(value)
    for _ in range(MAX_BASES):
        if owner and owner.is_a("numpy.ndarray"):
            its_data, base = arrays.data_and_base(owner)
            if not base:
                is_moved = not value.heap.memory.read_up_to(data, 1) and its_data != data
                return owner, "resized" if is_moved else None
            owner = base
    # mmap_object begins with `data`, which `close` sets to NULL (Modules/mmapmodule.c).
    is_closed = owner and owner.is_a("mmap.mmap") and not owner.integer(owner.heap.layout.object_head)
    return owner, "closed" if is_closed else None
