"""Read from the stopped process which definition each of a library's symbols is bound to."""

import struct

from crashguard.binaries.elf.dynamic import Image
from crashguard.target.memory import WORD


class Binding:
    """A GOT entry or another relocated pointer, and the address in the process that it holds."""

    __slots__ = ("slot", "symbol_index", "target")

    def __init__(self, slot: int, symbol_index: int, target: int) -> None:
        self.slot, self.symbol_index, self.target = slot, symbol_index, target


def bindings_outside(image: Image, start: int, end: int, calls: bool = True) -> list[Binding]:
    """Those that lead out of the library. With lazy binding, a call never made still leads to its PLT."""
    slots = image.symbol_slots(calls)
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
