"""A library as it lies in the stopped process, for when its file is gone or it never had one."""

from __future__ import annotations

import struct
from typing import Protocol

from crashguard.binaries.elf import PT_DYNAMIC, ElfFile
from crashguard.binaries.source import CorruptError, Window, check_range
from crashguard.binaries.symtab import SymbolTable

MAX_DYNAMIC_BYTES = 64 << 10
MAX_CHAIN = 4096

_DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ = 4, 5, 6, 10
_DT_GNU_HASH, _DT_VERSYM = 0x6FFFFEF5, 0x6FFFFFF0


class Memory(Protocol):
    def read_up_to(self, address: int, size: int) -> bytes: ...


class MemorySource:
    """The process's memory from `start` on."""

    def __init__(self, memory: Memory, start: int = 0, size: int = 1 << 64) -> None:
        self._memory = memory
        self._start = start
        self.size = size

    def read(self, offset: int, size: int) -> bytes:
        check_range(self, offset, size)
        content = self._memory.read_up_to(self._start + offset, size)
        if len(content) != size:
            raise CorruptError("its memory cannot be read")
        return content


def exported_symbols(image: ElfFile, memory: Memory, bias: int) -> SymbolTable:
    """The dynamic symbols of `image`, whose headers are in memory."""
    dynamic = next((segment for segment in image.segments if segment.kind == PT_DYNAMIC), None)
    if dynamic is None:
        raise CorruptError("it has no dynamic section")
    source = MemorySource(memory)
    size = min(dynamic.size, MAX_DYNAMIC_BYTES) // (2 * image.word_size) * 2 * image.word_size
    layout = "<QQ" if image.word_size == 8 else "<II"
    tags = dict(struct.iter_unpack(layout, source.read(bias + dynamic.address, size)))

    def table(tag: int, size: int = 1 << 32) -> Window:
        if tag not in tags:
            raise CorruptError("its dynamic section is incomplete")
        # glibc adds the bias to these entries in place. musl does not, and nothing does in the vDSO.
        return Window(source, tags[tag] if tags[tag] >= bias else tags[tag] + bias, size)

    if _DT_HASH in tags:
        count = int.from_bytes(table(_DT_HASH).read(4, 4), "little")
    else:
        count = _count_by_gnu_hash(table(_DT_GNU_HASH), image.word_size)
    entries = table(_DT_SYMTAB, count * (24 if image.word_size == 8 else 16))
    versions = table(_DT_VERSYM, 2 * count) if _DT_VERSYM in tags else None
    return SymbolTable(image, entries, table(_DT_STRTAB, tags.get(_DT_STRSZ, 0)), versions)


def _count_by_gnu_hash(table: Window, word_size: int) -> int:
    """The table does not say how many symbols there are: the last is at the end of the last chain."""
    bucket_count, first_hashed, bloom_words = struct.unpack("<III", table.read(0, 12))
    buckets_at = 16 + bloom_words * word_size
    last = max(memoryview(table.read(buckets_at, 4 * bucket_count)).cast("I"), default=0)
    if last < first_hashed:
        return 0
    chains_at = buckets_at + 4 * (bucket_count - first_hashed)
    for index in range(last, last + MAX_CHAIN):
        if table.read(chains_at + 4 * index, 1)[0] & 1:
            return index + 1
    raise CorruptError("its hash table has no end")
