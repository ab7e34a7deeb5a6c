"""A library as the loader sees it: segments and dynamic tables, from its file or from the stopped process.

Only this machine's word size and byte order are read, since the loader takes no other.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from crashguard.binaries.loaded import MemorySource
from crashguard.binaries.source import CorruptError, FileSource, Source, read_string
from crashguard.facts.memory import Module
from crashguard.target.memory import WORD, ProcessMemory

MAX_DYNAMIC_BYTES = 16 << 10
MAX_CHAIN = 4096

PT_LOAD, PT_DYNAMIC, PT_TLS = 1, 2, 7
PF_X, PF_W = 1, 2
DT_NEEDED, DT_PLTRELSZ, DT_HASH, DT_STRTAB, DT_SYMTAB, DT_RELA, DT_RELASZ = 1, 2, 4, 5, 6, 7, 8
DT_STRSZ, DT_SONAME, DT_RPATH, DT_REL, DT_RELSZ, DT_DEBUG, DT_JMPREL = 10, 14, 15, 17, 18, 21, 23
DT_INIT_ARRAY, DT_RUNPATH, DT_FLAGS, DT_GNU_HASH = 25, 29, 30, 0x6FFFFEF5
DT_RELACOUNT, DT_RELCOUNT, DT_FLAGS_1 = 0x6FFFFFF9, 0x6FFFFFFA, 0x6FFFFFFB
DT_VERDEF, DT_VERNEED = 0x6FFFFFFC, 0x6FFFFFFE
STT_OBJECT, STT_FUNC = 1, 2
STB_GLOBAL = 1

_HEADER = struct.Struct("16sHHIPPPIHHH")
_SEGMENT = struct.Struct("IIQQ8xQQQ" if WORD == 8 else "III4xIIII")
_SYMBOL = struct.Struct("IBxHQQ" if WORD == 8 else "IIIBxH")


class Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    file_size: int
    size: int
    alignment: int


class Symbol(NamedTuple):
    name_offset: int
    kind: int
    binding: int
    defined: bool
    address: int
    size: int


def segments_of(source: Source) -> list[Segment]:
    identity, _, _, _, _, table, _, _, _, _, count = _HEADER.unpack(source.read(0, _HEADER.size))
    if identity[:5] != b"\x7fELF" + bytes([WORD // 4]):
        raise CorruptError("it is not an ELF file of this word size")
    rows = _SEGMENT.iter_unpack(source.read(table, count * _SEGMENT.size))
    return [Segment._make(row if WORD == 8 else (row[0], row[5], *row[1:5], row[6])) for row in rows]


class _LaidOut:
    """A file, read by the addresses that its segments give."""

    size = 1 << 64

    def __init__(self, file: Source, segments: list[Segment]) -> None:
        self._file = file
        self._loaded = [segment for segment in segments if segment.kind == PT_LOAD]

    def read(self, offset: int, size: int) -> bytes:
        for segment in self._loaded:
            if 0 <= offset - segment.address < segment.file_size:
                start = segment.offset + offset - segment.address
                return self._file.read(start, min(size, self._file.size - start)).ljust(size, b"\0")
        raise CorruptError("an address in it lies outside its segments")


class Image:
    """Addresses are those of the file, without the load bias. Anything here may raise CorruptError."""

    def __init__(self, path: str, source: Source, segments: list[Segment], bias: int = 0) -> None:
        self.path = path
        self.source = source
        self.segments = segments
        self.bias = bias
        dynamic = self.segment(PT_DYNAMIC)
        if dynamic is None:
            raise CorruptError("it has no dynamic section")
        self.entries = dynamic_entries(source, dynamic.address, dynamic.size)
        self.tags = dict(self.entries)

    @classmethod
    def of_file(cls, path: str) -> Image | None:
        try:
            file = FileSource(path)
            segments = segments_of(file)
            return cls(path, _LaidOut(file, segments), segments)._if_sound()
        except (OSError, CorruptError):
            return None

    @classmethod
    def of_module(cls, module: Module, memory: ProcessMemory) -> Image | None:
        try:
            segments = segments_of(MemorySource(memory, module.start))
            return cls(module.path, MemorySource(memory, module.bias), segments, module.bias)._if_sound()
        except CorruptError:
            return None

    def _if_sound(self) -> Image:
        """Read the names now, so that callers need not guard each use of them."""
        _ = self.needed, self.soname, self.rpath, self.runpath
        return self

    def segment(self, kind: int) -> Segment | None:
        return next((segment for segment in self.segments if segment.kind == kind), None)

    def table(self, tag: int) -> int:
        if tag not in self.tags:
            raise CorruptError("its dynamic section is incomplete")
        # glibc adds the bias to some of these entries in place. musl does not.
        return self.tags[tag] - self.bias if self.tags[tag] >= self.bias else self.tags[tag]

    def _unpack(self, layout: str, address: int) -> tuple[int, ...]:
        return struct.unpack(layout, self.source.read(address, struct.calcsize(layout)))

    def string(self, offset: int) -> str:
        return read_string(self.source, self.table(DT_STRTAB) + offset)

    def strings(self) -> bytes:
        return self.source.read(self.table(DT_STRTAB), self.tags.get(DT_STRSZ, 0))

    def _string_tag(self, tag: int) -> str | None:
        return self.string(self.tags[tag]) if tag in self.tags else None

    @cached_property
    def needed(self) -> list[str]:
        return [self.string(value) for tag, value in self.entries if tag == DT_NEEDED]

    @cached_property
    def soname(self) -> str | None:
        return self._string_tag(DT_SONAME)

    @cached_property
    def runpath(self) -> str | None:
        return self._string_tag(DT_RUNPATH)

    @cached_property
    def rpath(self) -> str | None:
        """The loader ignores it beside a RUNPATH."""
        return self._string_tag(DT_RPATH) if self.runpath is None else None

    def symbol(self, index: int) -> Symbol:
        row = self._unpack(_SYMBOL.format, self.table(DT_SYMTAB) + index * _SYMBOL.size)
        name, info, section, address, size = row if WORD == 8 else (row[0], row[3], row[4], row[1], row[2])
        return Symbol(name, info & 15, info >> 4, section != 0, address, size)

    def definitions(self, name: str) -> list[Symbol]:
        """One for each version under which the library exports the name."""
        indexes = self._gnu_chain(name) if DT_GNU_HASH in self.tags else self._sysv_chain(name)
        try:
            symbols = [self.symbol(index) for index in indexes]
            return [each for each in symbols if each.defined and self.string(each.name_offset) == name]
        except (CorruptError, ZeroDivisionError):
            return []

    def _gnu_chain(self, name: str) -> Iterator[int]:
        hashed = 5381
        for byte in os.fsencode(name):
            hashed = (hashed * 33 + byte) & 0xFFFFFFFF
        count, first, bloom_words = self._unpack("III", self.table(DT_GNU_HASH))
        buckets = self.table(DT_GNU_HASH) + 16 + bloom_words * WORD
        [start] = self._unpack("I", buckets + 4 * (hashed % count))
        for index in range(start, start + MAX_CHAIN) if start else ():
            [link] = self._unpack("I", buckets + 4 * (count + index - first))
            if link | 1 == hashed | 1:
                yield index
            if link & 1:
                return

    def _sysv_chain(self, name: str) -> Iterator[int]:
        hashed = 0
        for byte in os.fsencode(name):
            hashed = (hashed << 4) + byte
            hashed = (hashed ^ (hashed >> 24 & 0xF0)) & 0x0FFFFFFF
        buckets = self.table(DT_HASH) + 8
        [count] = self._unpack("I", buckets - 8)
        [index] = self._unpack("I", buckets + 4 * (hashed % count))
        for _ in range(MAX_CHAIN):
            if not index:
                return
            yield index
            [index] = self._unpack("I", buckets + 4 * (count + index))

    def _linked(self, address: int, layout: str) -> Iterator[tuple[int, tuple[int, ...]]]:
        """The records of a version table. The last field of each is the distance to the next."""
        for _ in range(MAX_CHAIN):
            fields = self._unpack(layout, address)
            yield address, fields
            if not fields[-1]:
                return
            address += fields[-1]

    def versions(self) -> list[str]:
        """The symbol versions that it defines. The first record only repeats the library's name."""
        records = list(self._linked(self.table(DT_VERDEF), "12xII")) if DT_VERDEF in self.tags else []
        return [self.string(self._unpack("I", at + names)[0]) for at, (names, _) in records[1:]]

    def needed_versions(self) -> dict[str, list[str]]:
        """By the name of the library that must define them."""
        records = self._linked(self.table(DT_VERNEED), "4xIII") if DT_VERNEED in self.tags else ()
        return {
            self.string(file): [self.string(name) for _, (name, _) in self._linked(at + names, "8xII")]
            for at, (file, names, _) in records
        }


def dynamic_entries(source: Source, address: int, size: int) -> list[tuple[int, int]]:
    content = source.read(address, min(size, MAX_DYNAMIC_BYTES) // (2 * WORD) * 2 * WORD)
    entries = []
    for tag, value in struct.iter_unpack("PP", content):
        if not tag:
            break
        entries.append((tag, value))
    return entries
