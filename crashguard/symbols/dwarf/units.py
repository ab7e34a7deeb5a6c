"""A file's DWARF sections, the units in them, and each unit's debugging information entries (DIEs)."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Container, Iterator
from functools import cached_property

from crashguard.binaries.elf import ElfFile
from crashguard.binaries.source import CorruptError, Cursor, Source, read_string, read_up_to
from crashguard.symbols.dwarf import forms
from crashguard.symbols.dwarf.forms import Encoding, Value, unit_header

MAX_ATTRIBUTES = 128
MAX_ABBREVIATION_BYTES = 1 << 20  # For one unit.
MAX_DIE_BYTES = 16 << 10
MAX_REFERENCES = 8  # Steps along DW_AT_abstract_origin and DW_AT_specification.

AT_SIBLING, AT_NAME, AT_ABSTRACT_ORIGIN, AT_SPECIFICATION, AT_TYPE = 0x01, 0x03, 0x31, 0x47, 0x49
AT_STR_OFFSETS_BASE, AT_ADDR_BASE = 0x72, 0x73
_UT_TYPE, _UT_SKELETON, _UT_SPLIT_COMPILE, _UT_SPLIT_TYPE = 2, 4, 5, 6


class Abbreviation:
    """An abbreviation declaration (section 7.5.3). `size` is that of its DIEs, if it is always the same."""

    __slots__ = ("attributes", "constants", "has_children", "size", "tag")

    def __init__(self, cursor: Cursor, encoding: Encoding) -> None:
        self.tag = cursor.uleb()
        self.has_children = bool(cursor.byte())
        self.attributes: dict[int, int] = {}
        self.constants: dict[int, int] = {}
        while (pair := (cursor.uleb(), cursor.uleb())) != (0, 0):
            name, form = pair
            if len(self.attributes) >= MAX_ATTRIBUTES:
                raise CorruptError(f"a DWARF entry has over {MAX_ATTRIBUTES} attributes")
            self.attributes[-len(self.attributes) if name in self.attributes else name] = form
            if form == forms.IMPLICIT_CONST:
                self.constants[name] = cursor.sleb()
        sizes = [encoding.sizes.get(form, -1) for form in self.attributes.values()]
        self.size = None if -1 in sizes else sum(sizes)


class Abbreviations(dict[int, Abbreviation]):
    """One table of .debug_abbrev by code, parsed only as far as it is used."""

    def __init__(self, section: Source, offset: int, encoding: Encoding) -> None:
        self._section, self._offset, self._encoding = section, offset, encoding
        self._cursor = Cursor(b"")

    def __missing__(self, code: int) -> Abbreviation:
        cursor = self._cursor
        while code not in self:
            if len(cursor.data) - cursor.position < MAX_DIE_BYTES // 4:
                size = min(MAX_ABBREVIATION_BYTES, 2 * len(cursor.data) or MAX_DIE_BYTES)
                if len(cursor.data) < min(size, self._section.size - self._offset):
                    cursor.data = read_up_to(self._section, self._offset, size)
            if not (next_code := cursor.uleb()):
                cursor.position -= 1
                raise CorruptError("a DWARF entry is of a kind that its unit does not define")
            self[next_code] = Abbreviation(cursor, self._encoding)
        return self[code]


class Dwarf:
    """`open_supplement` is called if a DIE refers to the supplementary object file (section 7.3.6)."""

    def __init__(self, elf: ElfFile, open_supplement: Callable[[], ElfFile | None] = lambda: None) -> None:
        self.elf = elf
        self.deadline = elf.deadline
        self._open_supplement = open_supplement
        self._sections: dict[str, Source] = {}
        self._units: dict[int, Unit] = {}
        self._unit_starts = [0]

    @cached_property
    def supplement(self) -> Dwarf | None:
        elf = self._open_supplement()
        return Dwarf(elf) if elf else None

    def section(self, name: str) -> Source:
        if name not in self._sections:
            content = self.elf.content(name)
            if content is None:
                raise CorruptError(f"its DWARF lacks {name}")
            self._sections[name] = content
        return self._sections[name]

    def unit_at(self, offset: int) -> Unit:
        if offset not in self._units:
            self._units[offset] = Unit(self, offset)
        return self._units[offset]

    def unit_starts(self) -> Iterator[int]:
        offset, size = 0, self.section(".debug_info").size
        while offset < size:
            yield offset
            offset = self._end_of_unit(offset)

    def _end_of_unit(self, offset: int) -> int:
        self.deadline.check()
        header, size, _ = unit_header(self.section(".debug_info"), offset)
        if size == header.position:
            raise CorruptError("a DWARF unit is empty")
        return offset + size

    def unit_holding(self, offset: int) -> Unit:
        starts = self._unit_starts
        while starts[-1] <= offset:
            starts.append(self._end_of_unit(starts[-1]))
        return self.unit_at(starts[bisect_right(starts, offset) - 1])


class Die:
    """A DIE's attributes by DW_AT_* code, with the bytes in which its DW_FORM_string values stand."""

    def __init__(self, unit: Unit, cursor: Cursor, abbreviation: Abbreviation, start: int = 0) -> None:
        """`start` is the position in the unit of the cursor's data."""
        self.unit, self.tag = unit, abbreviation.tag
        self._data = cursor.data
        read = unit.encoding.read
        self.values = {name: read(cursor, form) for name, form in abbreviation.attributes.items()}
        for name, constant in abbreviation.constants.items():
            self.values[name] = forms.IMPLICIT_CONST, constant
        self.end, self._has_children = start + cursor.position, abbreviation.has_children

    def number(self, name: int) -> int | None:
        return self.values[name][1] if name in self.values else None

    def string(self, name: int) -> str | None:
        return self.unit.string(self.values[name], self._data) if name in self.values else None

    def block(self, name: int) -> bytes | None:
        form, position = self.values.get(name, (0, 0))
        return forms.take_block(Cursor(self._data, position), form)

    def lineage(self) -> Iterator[Die]:
        """This DIE, and then those whose attributes it takes over (sections 2.13.2 and 3.3.8)."""
        die: Die | None = self
        for _ in range(MAX_REFERENCES):
            if die is None:
                return
            yield die
            die = die.follow(AT_ABSTRACT_ORIGIN) or die.follow(AT_SPECIFICATION)

    def having(self, name: int) -> Die:
        """The first of its lineage that has the attribute, or else itself."""
        return next((die for die in self.lineage() if name in die.values), self)

    @property
    def name(self) -> str | None:
        return self.having(AT_NAME).string(AT_NAME)

    def children(self, tags: Container[int]) -> Iterator[Die]:
        """Those that have one of the tags."""
        if not self._has_children:
            return
        unit, depth = self.unit, 0
        cursor = Cursor(unit.content, self.end)
        while depth >= 0:
            if not (code := cursor.uleb()):  # A null entry ends a chain of siblings (section 2.3).
                unit.dwarf.deadline.check()
                depth -= 1
                continue
            abbreviation = unit.abbreviations[code]
            if not depth and abbreviation.tag in tags:
                child = Die(unit, cursor, abbreviation)
                sibling = child.values.get(AT_SIBLING)
                yield child
            else:
                sibling = unit.pass_over(cursor, abbreviation)
            if sibling and sibling[0] in forms.UNIT_REFERENCES and sibling[1] >= cursor.position:
                cursor.position = sibling[1]
            else:
                depth += abbreviation.has_children

    def follow(self, name: int) -> Die | None:
        """The DIE that this attribute refers to."""
        form, offset = self.values.get(name, (0, 0))
        if form in forms.UNIT_REFERENCES:
            return self.unit.die_at(offset)
        dwarf = self.unit.dwarf
        target = dwarf.supplement if form in forms.SUPPLEMENT_REFERENCES else None
        target = dwarf if form == forms.REF_ADDR else target
        if target is None:
            return None
        unit = target.unit_holding(offset)
        return unit.die_at(offset - unit.offset)


class Unit:
    """A unit of .debug_info. Positions in it count from the start of its header (section 7.5.1)."""

    def __init__(self, dwarf: Dwarf, offset: int) -> None:
        self.dwarf = dwarf
        self.offset = offset
        cursor, self.size, offset_size = unit_header(dwarf.section(".debug_info"), offset)
        version = cursor.unsigned(2)
        if version >= 5:
            kind, address_size, abbreviations_at = cursor.byte(), cursor.byte(), cursor.unsigned(offset_size)
            if kind in (_UT_SKELETON, _UT_SPLIT_COMPILE):
                cursor.take(8)  # dwo_id
            elif kind in (_UT_TYPE, _UT_SPLIT_TYPE):
                cursor.take(8 + offset_size)  # type_signature and type_offset
        else:
            abbreviations_at, address_size = cursor.unsigned(offset_size), cursor.byte()
        self.encoding = Encoding(version, offset_size, address_size)
        self.abbreviations = Abbreviations(dwarf.section(".debug_abbrev"), abbreviations_at, self.encoding)
        self.root_position = cursor.position

    @cached_property
    def root(self) -> Die:
        return self.die_at(self.root_position)

    @cached_property
    def content(self) -> bytes:
        return self.dwarf.section(".debug_info").read(self.offset, self.size)

    def die_at(self, position: int) -> Die:
        if "content" in vars(self) and position >= 0:
            cursor, start = Cursor(self.content, position), 0
        else:
            size, start = min(MAX_DIE_BYTES, self.size - position), position
            cursor = Cursor(self.dwarf.section(".debug_info").read(self.offset + position, size))
        return Die(self, cursor, self.abbreviations[cursor.uleb()], start)

    def pass_over(self, cursor: Cursor, abbreviation: Abbreviation) -> Value | None:
        """Move past a DIE's attributes, and return its DW_AT_sibling."""
        sibling = None
        if abbreviation.size is not None and not abbreviation.has_children:
            cursor.position += abbreviation.size
            return None
        sizes = self.encoding.sizes
        for name, form in abbreviation.attributes.items():
            if name == AT_SIBLING:
                sibling = self.encoding.read(cursor, form)
            elif form in sizes:
                cursor.position += sizes[form]
            else:
                self.encoding.read(cursor, form)
        return sibling

    def indexed(self, section: str, base_attribute: int, index: int, size: int) -> int:
        """An item of a table (sections 7.26 to 7.28) whose start is in the unit DIE's DW_AT_*_base."""
        offset = (self.root.number(base_attribute) or 0) + index * size
        return int.from_bytes(self.dwarf.section(section).read(offset, size), "little")

    def indexed_address(self, index: int) -> int:
        return self.indexed(".debug_addr", AT_ADDR_BASE, index, self.encoding.address_size)

    def address(self, value: Value) -> int:
        form, number = value
        return self.indexed_address(number) if form in forms.ADDRESS_INDEXES else number

    def string(self, value: Value, data: bytes) -> str | None:
        form, number = value
        if form == forms.STRING:
            return Cursor(data, number).string()
        if form in forms.STRING_INDEXES:
            size = self.encoding.offset_size
            form, number = forms.STRP, self.indexed(".debug_str_offsets", AT_STR_OFFSETS_BASE, number, size)
        if form in (forms.STRP, forms.LINE_STRP):
            name = ".debug_str" if form == forms.STRP else ".debug_line_str"
            return read_string(self.dwarf.section(name), number)
        if form in forms.SUPPLEMENT_STRINGS and self.dwarf.supplement:
            return read_string(self.dwarf.supplement.section(".debug_str"), number)
        return None
