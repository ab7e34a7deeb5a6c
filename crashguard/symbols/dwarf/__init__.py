"""Lines, inlined calls and variables from DWARF 2 to 5, reading only the units that hold the addresses.

Section numbers in these modules are those of the DWARF 5 standard.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from crashguard.binaries.source import CorruptError
from crashguard.symbols.dwarf.lines import LineTable
from crashguard.symbols.dwarf.ranges import units_holding
from crashguard.symbols.dwarf.scopes import function_name, scopes_at
from crashguard.symbols.dwarf.units import Die, Dwarf, Unit

MAX_LINE = 1 << 31

_AT_STMT_LIST, _AT_CALL_FILE, _AT_CALL_LINE = 0x10, 0x58, 0x59


class Scope:
    """A function or an inlined call at one address: the way to its variables."""

    def __init__(self, die: Die, function: Die, address: int, file: int | None, line: int | None) -> None:
        self.die, self.address = die, address
        self.function = function  # The one whose frame it shares.
        self.file, self.line = file, line  # The file is an index in the unit's line table.


class Place:
    def __init__(self, function: str | None, file: str | None, line: int | None) -> None:
        self.function = function  # Still mangled.
        self.file, self.line = file, line
        self.scope: Scope | None = None
        self.built: float | None = None  # When the file with the DWARF was written.


def locate(dwarf: Dwarf, addresses: Sequence[int]) -> Iterator[tuple[int, list[Place]]]:
    """Each address that the DWARF covers, with its inlined calls, innermost first, and then its function.

    Earlier addresses come first. A damaged unit raises CorruptError once the others are done.
    """
    unit_of = units_holding(dwarf, addresses)
    by_unit = defaultdict(set)
    for address in addresses:
        if address in unit_of:
            by_unit[unit_of[address]].add(address)
    failure = None
    for offset, held in by_unit.items():
        try:
            yield from _locate_in(dwarf.unit_at(offset), sorted(held))
        except CorruptError as error:
            failure = error
    if failure:
        raise failure


def _locate_in(unit: Unit, addresses: list[int]) -> Iterator[tuple[int, list[Place]]]:
    offset = unit.root.number(_AT_STMT_LIST)
    if offset is None:
        return
    table = LineTable(unit, offset)
    rows = table.rows_at(addresses)
    scopes = scopes_at(unit, addresses)

    def place(function: str | None, file: int | None, line: int | None) -> Place:
        # Line 0 marks code that the compiler cannot tie to a line (section 6.2.2).
        return Place(function, table.file(file), line if line and 0 < line < MAX_LINE else None)

    for address in addresses:
        file, line = rows.get(address, (None, None))
        places = []
        for die in reversed(scopes.get(address, ())):
            places.append(place(function_name(die), file, line))
            places[-1].scope = Scope(die, scopes[address][0], address, file, line)
            # An inlined subroutine's DIE gives its caller's place (section 3.3.8.2).
            file, line = die.number(_AT_CALL_FILE), die.number(_AT_CALL_LINE)
        if places or address in rows:
            yield address, places or [place(None, file, line)]
