"""Where a variable lies at one address: location lists (section 2.6.2)."""

from __future__ import annotations

from collections.abc import Iterator

from crashguard.symbols.dwarf import forms
from crashguard.symbols.dwarf.ranges import base_address, list_entries
from crashguard.symbols.dwarf.units import Die, Unit

MAX_ENTRY_BYTES = 1024

AT_LOCATION = 0x02
_AT_LOCLISTS_BASE = 0x8C
# DW_LLE_* (section 7.7.3).
_END, _BASE_X, _START_X_END_X, _START_X_LENGTH, _OFFSET_PAIR, _DEFAULT, _BASE = range(7)
_START_END, _START_LENGTH, _GNU_VIEW_PAIR = range(7, 10)

_Entries = Iterator[tuple[int, int, bytes]]


def expression_at(die: Die, attribute: int, address: int) -> bytes | None:
    """The location description that holds at the address, if there is one."""
    if attribute not in die.values or die.block(attribute) is not None:
        return die.block(attribute) or None
    unit, (form, offset) = die.unit, die.values[attribute]
    if form == forms.LOCLISTX:
        relative = unit.indexed(".debug_loclists", _AT_LOCLISTS_BASE, offset, unit.encoding.offset_size)
        offset = (unit.root.number(_AT_LOCLISTS_BASE) or 0) + relative
    entries = (_list if unit.encoding.version >= 5 else _old_list)(unit, offset, base_address(unit))
    return next((single for start, end, single in entries if start <= address < end), None) or None


def _old_list(unit: Unit, offset: int, base: int) -> _Entries:
    size = unit.encoding.address_size
    for cursor in list_entries(unit, unit.dwarf.section(".debug_loc"), offset, MAX_ENTRY_BYTES):
        start, end = cursor.unsigned(size), cursor.unsigned(size)
        if start == end == 0:
            return
        if start == (1 << 8 * size) - 1:
            base = end
        else:
            yield base + start, base + end, cursor.take(cursor.unsigned(2))


def _list(unit: Unit, offset: int, base: int) -> _Entries:
    size, default = unit.encoding.address_size, b""
    for cursor in list_entries(unit, unit.dwarf.section(".debug_loclists"), offset, MAX_ENTRY_BYTES):
        kind = cursor.byte()
        if not _END < kind <= _GNU_VIEW_PAIR:
            yield 0, 1 << 64, default
            return
        if kind == _DEFAULT:
            default = cursor.take(cursor.uleb())
            continue
        if kind in (_OFFSET_PAIR, _GNU_VIEW_PAIR):
            start, end = base + cursor.uleb(), base + cursor.uleb()
        else:
            start = end = (
                unit.indexed_address(cursor.uleb()) if kind < _OFFSET_PAIR else cursor.unsigned(size)
            )
        if kind in (_BASE, _BASE_X):
            base = start
            continue
        if kind in (_START_LENGTH, _START_X_LENGTH):
            end += cursor.uleb()
        elif kind in (_START_END, _START_X_END_X):
            end = cursor.unsigned(size) if kind == _START_END else unit.indexed_address(cursor.uleb())
        if kind != _GNU_VIEW_PAIR:
            yield start, end, cursor.take(cursor.uleb())
