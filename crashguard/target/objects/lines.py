"""A code object's `co_linetable`, of whichever version. csrc/python/places.c reads our own at a crash."""

from __future__ import annotations

from collections.abc import Iterator

from crashguard.target.objects import scalars
from crashguard.target.objects.heap import Object

MAX_TABLE_BYTES = 16 << 20

_ONE_LINE, _NO_COLUMNS, _NO_LOCATION = 10, 13, 15

Run = tuple[int, int | None]  # The offset at which some instructions end, and their line.


def line_runs(code: Object) -> Iterator[Run]:
    layout = code.expect("code")
    table = scalars.data(code.field(layout.code_line_table), MAX_TABLE_BYTES)
    decode = from_locations if layout.code_bytes is None else from_pairs
    return decode(table, code.integer(layout.code_first_line, 4))


def from_pairs(table: bytes, line: int) -> Iterator[Run]:
    """Objects/lnotab_notes.txt in CPython 3.10."""
    end = 0
    for size, step in zip(table[::2], memoryview(table).cast("b")[1::2], strict=False):
        end, line = end + size, line + (0 if step == -128 else step)
        if size:
            yield end, None if step == -128 else line


def from_locations(table: bytes, line: int) -> Iterator[Run]:
    """InternalDocs/code_objects.md, from 3.11 on. Only an entry's first byte has its high bit set."""
    end = 0
    for at, first in enumerate(table):
        if first >= 0x80:
            form = first >> 3 & 15
            if _ONE_LINE <= form < _NO_LOCATION:
                line += form - _ONE_LINE if form < _NO_COLUMNS else _signed_varint(table[at + 1 : at + 7])
            end += 2 * ((first & 7) + 1)
            yield end, None if form == _NO_LOCATION else line


def _signed_varint(content: bytes) -> int:
    value = 0
    for place, byte in enumerate(content):
        value |= (byte & 63) << 6 * place
        if not byte & 64:
            break
    return -(value >> 1) if value & 1 else value >> 1
