"""Read from the stopped process which definition each of a library's symbols is bound to."""

import os
import struct
from collections.abc import Iterator
from typing import NamedTuple

from crashguard.binaries import image as elf
from crashguard.binaries.image import Image
from crashguard.target.memory import WORD

MAX_POINTER_RELOCATIONS = 20_000  # Past this, only the global offset table is read, to save time.

# The relocation types of a data slot and a call slot in that table, and of a pointer elsewhere.
_X86 = (6, 7, 1)
_ARM = (21, 22, 2)
_TYPES = {"x86_64": _X86, "i686": _X86, "aarch64": (1025, 1026, 257), "armv7l": _ARM, "armv8l": _ARM}
_TYPE_BITS = 32 if WORD == 8 else 8


class Binding(NamedTuple):
    slot: int
    symbol_index: int
    target: int  # In the process's addresses.


def symbol_slots(image: Image, calls: bool = True) -> dict[int, int]:
    """The places that the loader fills with a symbol's address, each with the index of that symbol."""
    if os.uname().machine not in _TYPES:
        return {}
    data_type, call_type, pointer_type = _TYPES[os.uname().machine]
    slots: dict[int, int] = {}
    for places, infos in _relocations(image, calls):
        pointers = calls and len(infos) <= MAX_POINTER_RELOCATIONS
        kinds = (data_type, call_type, pointer_type) if pointers else (data_type, call_type)
        mask = (1 << _TYPE_BITS) - 1
        slots |= {place: info for place, info in zip(places, infos, strict=True) if info & mask in kinds}
    return {place: info >> _TYPE_BITS for place, info in slots.items()}


def bindings_outside(image: Image, start: int, end: int, calls: bool = True) -> list[Binding]:
    """Those that lead out of the library's own addresses. A call that was never made is not bound yet."""
    slots = symbol_slots(image, calls)
    if not slots:
        return []
    first = min(slots)
    content = image.source.read(first, max(slots) + WORD - first)
    word_at = struct.Struct("P").unpack_from
    return [
        Binding(slot, index, target)
        for slot, index in slots.items()
        if (target := word_at(content, slot - first)[0]) and not start <= target < end
    ]


def _relocations(image: Image, calls: bool) -> Iterator[tuple[memoryview, memoryview]]:
    """The places and the descriptions in each table, less the leading ones that name no symbol."""
    if WORD == 8:
        words, table, size, relative = 3, elf.DT_RELA, elf.DT_RELASZ, elf.DT_RELACOUNT
    else:
        words, table, size, relative = 2, elf.DT_REL, elf.DT_RELSZ, elf.DT_RELCOUNT
    tables = [(table, size, image.tags.get(relative, 0) * words * WORD)]
    for tag, size_tag, skipped in [*tables, (elf.DT_JMPREL, elf.DT_PLTRELSZ, 0)] if calls else tables:
        if tag in image.tags:
            length = (image.tags.get(size_tag, 0) - skipped) // (words * WORD) * words * WORD
            rows = memoryview(image.source.read(image.table(tag) + skipped, length)).cast("P")
            yield rows[::words], rows[1::words]
