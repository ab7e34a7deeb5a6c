"""The ELF header, program headers, sections and notes (System V gABI, chapters 4 and 5), of either class.

pyelftools reads the same, but importing it takes longer than all of a crash's look-ups.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from crashguard.binaries.deadline import Deadline
from crashguard.binaries.source import CorruptError, Cursor, FileSource, Source, Window, read_up_to, unpack

if TYPE_CHECKING:
    from crashguard.binaries.compressed import Codec

MAGIC = b"\x7fELF"
HEADER_BYTES = 64
MAX_NOTE_BYTES = 64 << 10

ET_REL, ET_EXEC, ET_CORE = 1, 2, 4
EM_386, EM_ARM, EM_X86_64, EM_AARCH64 = 3, 40, 62, 183
PT_LOAD, PT_DYNAMIC, PT_NOTE, PT_TLS = 1, 2, 4, 7
PF_X, PF_W = 1, 2
SHT_SYMTAB, SHT_NOTE, SHT_NOBITS, SHT_DYNSYM = 2, 7, 8, 11
SHF_EXECINSTR, _SHF_COMPRESSED = 4, 0x800
_NT_GNU_BUILD_ID = 3
_ELFDATA2MSB = 2
# By ch_type, or by the magic of a .zdebug_* section.
_CODECS: dict[int | bytes, Codec] = {1: "zlib", 2: "zstd", b"ZLIB": "zlib"}


class Section:
    """An Elf32_Shdr or Elf64_Shdr."""

    __slots__ = ("address", "alignment", "flags", "info", "kind", "link", "name_offset", "offset", "size")

    def __init__(self, fields: tuple[int, ...]) -> None:
        self.name_offset, self.kind, self.flags, self.address, self.offset, self.size = fields[:6]
        self.link, self.info, self.alignment = fields[6:9]


class Segment:
    """An Elf32_Phdr or Elf64_Phdr. `size` is p_memsz."""

    __slots__ = ("address", "alignment", "file_size", "flags", "kind", "offset", "size")

    def __init__(self, fields: tuple[int, ...], word_size: int) -> None:
        if word_size == 8:
            self.kind, self.flags, self.offset, self.address, self.file_size, self.size = fields[:6]
        else:
            self.kind, self.offset, self.address, self.file_size, self.size, self.flags = fields[:6]
        self.alignment = fields[6]


def architecture(header: bytes) -> tuple[int, int, bool]:
    """e_machine, the bits of EI_CLASS and whether EI_DATA is big-endian, even where ElfFile refuses."""
    is_big_endian = header[5] == _ELFDATA2MSB
    return int.from_bytes(header[18:20], "big" if is_big_endian else "little"), 32 * header[4], is_big_endian


class ElfFile:
    """The source is a file, or memory from the ELF header on. Any method may raise CorruptError."""

    def __init__(self, source: Source, deadline: Deadline | None = None) -> None:
        self.source = source
        self.deadline = deadline or Deadline()
        if read_up_to(source, 0, len(MAGIC)) != MAGIC:
            raise CorruptError("it is not an ELF file")
        self.machine, bits, is_big_endian = architecture(source.read(0, 20))
        if is_big_endian or bits not in (32, 64):
            raise CorruptError("it is not a little-endian ELF file of 32 or 64 bits")
        self.word_size = bits // 8
        header = self._table(0, 1, "<16xH10xII8xHxxHH", "<16xH14xQQ8xHxxHH")[0]
        self.kind, self._phoff, self._shoff, self._phnum, self._shnum, self._shstrndx = header

    def _table(self, offset: int, count: int, narrow: str, wide: str) -> list[tuple[int, ...]]:
        layout = wide if self.word_size == 8 else narrow
        return list(struct.iter_unpack(layout, self.source.read(offset, count * struct.calcsize(layout))))

    @cached_property
    def segments(self) -> list[Segment]:
        rows = self._table(self._phoff, self._phnum, "<III4xIIII", "<IIQQ8xQQQ")
        return [Segment(row, self.word_size) for row in rows]

    @cached_property
    def loadable(self) -> list[Segment]:
        return [segment for segment in self.segments if segment.kind == PT_LOAD]

    def segment(self, kind: int) -> Segment | None:
        return next((segment for segment in self.segments if segment.kind == kind), None)

    @property
    def header_address(self) -> int:
        """Where the ELF header is once the file is loaded, less the load bias."""
        return next((segment.address - segment.offset for segment in self.loadable), 0)

    @cached_property
    def sections(self) -> list[Section]:
        count = self._shnum if self._shoff else 0
        return [Section(row) for row in self._table(self._shoff, count, "<10I", "<IIQQQQIIQQ")]

    def section_at(self, index: int) -> Section:
        if index >= len(self.sections):
            raise CorruptError("it refers to a section that it lacks")
        return self.sections[index]

    @cached_property
    def _by_name(self) -> dict[bytes, Section]:
        if not self.sections:
            return {}
        table = self.stored(self.section_at(self._shstrndx))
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

    def _compression(self, name: str, section: Section) -> tuple[Codec, int, int] | None:
        """The codec, the size of the Chdr, and ch_size."""
        if section.flags & _SHF_COMPRESSED:
            layout = "<I4xQ8x" if self.word_size == 8 else "<II4x"
        elif name.encode() not in self._by_name:  # One of the older .zdebug_* sections.
            layout = ">4sQ"
        else:
            return None
        kind, size = unpack(self.stored(section), layout, 0)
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
        try:  # Sections first, as a debug file's program headers describe the file that it was made from.
            sections = [section for section in self.sections if section.kind == SHT_NOTE]
        except CorruptError:
            sections = []
        places = [(each.offset, each.size, each.alignment) for each in sections] or [
            (each.offset, each.file_size, each.alignment) for each in self.segments if each.kind == PT_NOTE
        ]
        for offset, size, alignment in places[:32]:
            cursor = Cursor(self.source.read(offset, min(size, MAX_NOTE_BYTES)))
            try:
                while not cursor.at_end():
                    yield _next_note(cursor, 8 if alignment == 8 else 4)
            except CorruptError:  # patchelf leaves padding in PT_NOTE segments.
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
