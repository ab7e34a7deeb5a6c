"""Which addresses a DIE or a unit covers (section 2.17)."""

from __future__ import annotations

import struct
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator

from crashguard.binaries.source import Cursor, Source, read_up_to
from crashguard.symbols.dwarf import forms
from crashguard.symbols.dwarf.forms import unit_header
from crashguard.symbols.dwarf.units import Die, Dwarf, Unit

AT_LOW_PC, AT_HIGH_PC, AT_RANGES = 0x11, 0x12, 0x55
_AT_RNGLISTS_BASE = 0x74
# DW_RLE_* (section 7.25).
(_END, _BASE_X, _START_X_END_X, _START_X_LENGTH, _OFFSET_PAIR, _BASE, _START_END, _START_LENGTH) = range(8)

Range = tuple[int, int]


def is_discarded(start: int) -> bool:
    """Linkers give the code that they drop a tombstone address of 0 or 1, where it overlaps real code."""
    return start <= 1


def within(addresses: list[int], ranges: Iterable[Range]) -> list[int]:
    """Those of the sorted addresses that lie in one of the ranges."""
    found: set[int] = set()
    for start, end in ranges:
        low = bisect_left(addresses, start)
        if low < len(addresses) and addresses[low] < end and not is_discarded(start):
            found.update(addresses[low : bisect_left(addresses, end)])
    return sorted(found)


def base_address(unit: Unit) -> int:
    return unit.address(unit.root.values.get(AT_LOW_PC, (forms.ADDR, 0)))


def ranges_of(die: Die) -> Iterable[Range]:
    unit, values = die.unit, die.values
    if AT_RANGES in values:
        form, offset = values[AT_RANGES]
        if form == forms.RNGLISTX:
            relative = unit.indexed(".debug_rnglists", _AT_RNGLISTS_BASE, offset, unit.encoding.offset_size)
            offset = (unit.root.number(_AT_RNGLISTS_BASE) or 0) + relative
        return (_range_list if unit.encoding.version >= 5 else _range_pairs)(unit, offset, base_address(unit))
    if AT_LOW_PC not in values or AT_HIGH_PC not in values:
        return ()
    start = unit.address(values[AT_LOW_PC])
    form, number = values[AT_HIGH_PC]
    is_address = form == forms.ADDR or form in forms.ADDRESS_INDEXES
    return ((start, unit.address((form, number)) if is_address else start + number),)


def list_entries(unit: Unit, section: Source, offset: int, longest: int = 48) -> Iterator[Cursor]:
    """A cursor at each next entry of a list whose length is not known. An entry has up to `longest` bytes."""
    size = 4 * longest
    while True:
        cursor = Cursor(read_up_to(section, offset, size))
        yield cursor
        while cursor.position + longest < len(cursor.data):
            yield cursor
        unit.dwarf.deadline.check()
        offset, size = offset + cursor.position, min(2 * size, 64 << 10)


def _range_pairs(unit: Unit, offset: int, base: int) -> Iterator[Range]:
    """Before DWARF 5. A start of all ones marks a base address selection entry."""
    size = unit.encoding.address_size
    for cursor in list_entries(unit, unit.dwarf.section(".debug_ranges"), offset):
        start, end = cursor.unsigned(size), cursor.unsigned(size)
        if start == end == 0:
            return
        if start == (1 << 8 * size) - 1:
            base = end
        else:
            yield base + start, base + end


def _range_list(unit: Unit, offset: int, base: int) -> Iterator[Range]:
    size = unit.encoding.address_size
    for cursor in list_entries(unit, unit.dwarf.section(".debug_rnglists"), offset):
        kind = cursor.byte()
        if kind == _OFFSET_PAIR:
            yield base + cursor.uleb(), base + cursor.uleb()
            continue
        if not _END < kind <= _START_LENGTH:
            return
        indexed = kind < _OFFSET_PAIR
        start = unit.indexed_address(cursor.uleb()) if indexed else cursor.unsigned(size)
        if kind in (_BASE, _BASE_X):
            base = start
        elif kind in (_START_LENGTH, _START_X_LENGTH):
            yield start, start + cursor.uleb()
        else:
            yield start, unit.indexed_address(cursor.uleb()) if indexed else cursor.unsigned(size)


def units_holding(dwarf: Dwarf, addresses: Collection[int]) -> dict[int, int]:
    """For each address, the offset of its unit."""
    found: dict[int, int] = {}
    left = sorted(addresses)
    for offset, ranges in _unit_ranges(dwarf):
        if held := within(left, ranges):
            found |= dict.fromkeys(held, offset)
            left = [address for address in left if address not in found]
            if not left:
                break
    return found


def _unit_ranges(dwarf: Dwarf) -> Iterator[tuple[int, Iterable[Range]]]:
    indexed = set()
    for offset, ranges in _aranges(dwarf) if dwarf.elf.has(".debug_aranges") else ():
        indexed.add(offset)
        yield offset, ranges
    # Clang writes no .debug_aranges, so what GCC wrote may cover only a part of the file.
    for offset in dwarf.unit_starts():
        if offset not in indexed:
            yield offset, ranges_of(Unit(dwarf, offset).root)


def _aranges(dwarf: Dwarf) -> Iterator[tuple[int, Iterable[Range]]]:
    """Each set of address ranges (section 6.1.2), with the offset of its unit in .debug_info."""
    section, start = dwarf.section(".debug_aranges"), 0
    while start < section.size:
        dwarf.deadline.check()
        header, size, offset_size = unit_header(section, start)
        header.take(2)  # The version.
        offset, wide = header.unsigned(offset_size), header.byte() == 8
        pair_size = 16 if wide else 8
        first = header.position + 1 + -(header.position + 1) % pair_size
        content = section.read(start + first, (size - first) // pair_size * pair_size)
        pairs = struct.iter_unpack("<QQ" if wide else "<II", content)
        yield offset, ((low, low + length) for low, length in pairs)
        start += size
