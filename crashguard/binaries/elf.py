"""The headers, sections and notes of an ELF file of either word size.

pyelftools reads the same, but importing it takes longer than all of a crash's look-ups.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from functools import cached_property

from crashguard.binaries.cursor import Cursor
from crashguard.binaries.deadline import Deadline
from crashguard.binaries.source import CorruptError, FileSource, Source, Window, read_up_to

MAGIC = b"\x7fELF"
MAX_NOTE_BYTES = 64 << 10

EM_ARM = 40
PT_LOAD, PT_DYNAMIC, PT_NOTE = 1, 2, 4
SHT_SYMTAB, SHT_NOTE, SHT_NOBITS, SHT_DYNSYM = 2, 7, 8, 11
_SHF_COMPRESSED = 0x800
_NT_GNU_BUILD_ID = 3
_CODECS = {1: "zlib", 2: "zstd", b"ZLIB": "zlib"}


class Section:
    __slots__ = ("address", "alignment", "flags", "kind", "link", "name_offset", "offset", "size")

    def __init__(self, fields: tuple[int, ...]) -> None:
        self.name_offset, self.kind, self.flags, self.address, self.offset, self.size = fields[:6]
        self.link, self.alignment = fields[6], fields[8]


class Segment:
    __slots__ = ("address", "alignment", "kind", "offset", "size")

    def __init__(self, fields: tuple[int, ...]) -> None:
        self.kind, self.offset, self.address, self.size, self.alignment = fields


class ElfFile:
    """Any method may raise CorruptError."""

    def __init__(self, source: Source, deadline: Deadline | None = None) -> None:
        self.source = source
        self.deadline = deadline or Deadline()
        start = read_up_to(source, 0, 6)
        if start[:4] != MAGIC:
            raise CorruptError("it is not an ELF file")
        if start[4:] not in (b"\1\1", b"\2\1"):
            raise CorruptError("it is not a little-endian ELF file of 32 or 64 bits")
        self.word_size = 4 * start[4]
        header = self._table(0, 1, "<18xH8xII8xHxxHH", "<18xH12xQQ8xHxxHH")[0]
        self.machine, self._segments_at, self._sections_at = header[:3]
        self._segment_count, self._section_count, self._names_index = header[3:]

    def _table(self, offset: int, count: int, narrow: str, wide: str) -> list[tuple[int, ...]]:
        layout = wide if self.word_size == 8 else narrow
        return list(struct.iter_unpack(layout, self.source.read(offset, count * struct.calcsize(layout))))

    @cached_property
    def segments(self) -> list[Segment]:
        rows = self._table(self._segments_at, self._segment_count, "<III4xI8xI", "<I4xQQ8xQ8xQ")
        return [Segment(row) for row in rows]

    @cached_property
    def sections(self) -> list[Section]:
        count = self._section_count if self._sections_at else 0
        return [Section(row) for row in self._table(self._sections_at, count, "<10I", "<IIQQQQIIQQ")]

    @property
    def header_address(self) -> int:
        """Where the ELF header is once the file is loaded, less the load bias."""
        return next((each.address - each.offset for each in self.segments if each.kind == PT_LOAD), 0)

    def section_at(self, index: int) -> Section:
        if index >= len(self.sections):
            raise CorruptError("it refers to a section that it lacks")
        return self.sections[index]

    @cached_property
    def _by_name(self) -> dict[bytes, Section]:
        if not self.sections:
            return {}
        table = self.stored(self.section_at(self._names_index))
        names = table.read(0, table.size)
        return {
            names[section.name_offset : section.name_offset + 32].partition(b"\0")[0]: section
            for section in self.sections
            if section.kind != SHT_NOBITS and section.size
        }

    def _named(self, name: str) -> Section | None:
        return self._by_name.get(name.encode()) or self._by_name.get(b".z" + name[1:].encode())

    def has(self, name: str) -> bool:
        return self._named(name) is not None

    def stored(self, section: Section) -> Source:
        """The section as it lies in the file."""
        if section.offset + section.size > self.source.size:
            raise CorruptError("it is cut off")
        return Window(self.source, section.offset, section.size)

    def _compression(self, name: str, section: Section) -> tuple[str, int, int] | None:
        """The codec, the size of the header, and the size of what is packed."""
        if section.flags & _SHF_COMPRESSED:
            layout = "<I4xQ8x" if self.word_size == 8 else "<II4x"
        elif name.encode() not in self._by_name:  # One of the older .zdebug_* sections.
            layout = ">4sQ"
        else:
            return None
        kind, size = struct.unpack(layout, self.stored(section).read(0, struct.calcsize(layout)))
        if kind not in _CODECS:
            raise CorruptError(f"its {name} section is compressed in an unknown way")
        return _CODECS[kind], struct.calcsize(layout), size

    def unpacked_size(self, name: str) -> int:
        """0 for a section that is not compressed."""
        section = self._named(name)
        compression = self._compression(name, section) if section else None
        return compression[2] if compression else 0

    def content(self, name: str) -> Source | None:
        """The section of this name, unpacked on demand."""
        section = self._named(name)
        if section is None:
            return None
        stored, compression = self.stored(section), self._compression(name, section)
        if compression is None:
            return stored
        from crashguard.binaries.compressed import Unpacked

        codec, start, size = compression
        return Unpacked(Window(stored, start, stored.size - start), codec, size, self.deadline)

    def start_of(self, name: str, limit: int = 4096) -> bytes:
        """The first bytes of a section; none if it is absent."""
        content = self.content(name)
        return read_up_to(content, 0, limit) if content else b""

    def note(self, owner: bytes, kind: int) -> bytes | None:
        return next((text for *key, text in self._notes() if key == [owner + b"\0", kind]), None)

    def _notes(self) -> Iterator[tuple[bytes, int, bytes]]:
        places: list[Section] | list[Segment]
        try:  # Sections first, as a debug file's segments describe the file that it was made from.
            places = [section for section in self.sections if section.kind == SHT_NOTE]
        except CorruptError:
            places = []
        places = places or [segment for segment in self.segments if segment.kind == PT_NOTE]
        for place in places[:32]:
            cursor = Cursor(self.source.read(place.offset, min(place.size, MAX_NOTE_BYTES)))
            try:
                while not cursor.at_end():
                    yield _next_note(cursor, 8 if place.alignment == 8 else 4)
            except CorruptError:  # patchelf leaves padding in note segments.
                continue

    @cached_property
    def build_id(self) -> str | None:
        return (self.note(b"GNU", _NT_GNU_BUILD_ID) or b"").hex() or None


def _next_note(cursor: Cursor, alignment: int) -> tuple[bytes, int, bytes]:
    owner_size, size, kind = struct.unpack("<III", cursor.take(12))
    owner = cursor.take(owner_size)
    cursor.position += -cursor.position % alignment
    text = cursor.take(size)
    cursor.position += -cursor.position % alignment
    return owner, kind, text


def open_elf(path: str, deadline: Deadline | None = None) -> ElfFile:
    """Raises OSError or CorruptError."""
    return ElfFile(FileSource(path), deadline)
