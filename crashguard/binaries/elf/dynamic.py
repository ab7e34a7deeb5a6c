"""A shared object as the dynamic linker sees it (gABI chapter 5, "Dynamic Linking"): through PT_DYNAMIC.

No section header is needed, so a file and a loaded image are read alike. For the GNU extensions, see
the LSB's "Symbol Versioning", and glibc's elf/dl-lookup.c for DT_GNU_HASH.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from itertools import takewhile

from crashguard.binaries.deadline import Deadline
from crashguard.binaries.elf import EM_386, EM_AARCH64, EM_ARM, EM_X86_64, PT_DYNAMIC, ElfFile, open_elf
from crashguard.binaries.elf.symtab import SYMBOL_LAYOUTS, Symbol, SymbolTable
from crashguard.binaries.source import (
    CorruptError,
    Memory,
    MemorySource,
    Source,
    Window,
    check_range,
    read_string,
    unpack,
)

MAX_DYNAMIC_BYTES = 64 << 10
MAX_CHAIN = 4096
MAX_POINTER_RELOCATIONS = 20_000  # Past this, only those of the GOT are read, to save time.

DT_NEEDED, DT_PLTRELSZ, DT_HASH, DT_STRTAB, DT_SYMTAB, DT_RELA, DT_RELASZ = 1, 2, 4, 5, 6, 7, 8
DT_STRSZ, DT_SONAME, DT_RPATH, DT_REL, DT_RELSZ, DT_DEBUG, DT_JMPREL = 10, 14, 15, 17, 18, 21, 23
DT_INIT_ARRAY, DT_RUNPATH, DT_FLAGS, DT_GNU_HASH, DT_VERSYM = 25, 29, 30, 0x6FFFFEF5, 0x6FFFFFF0
DT_RELACOUNT, DT_RELCOUNT, DT_FLAGS_1 = 0x6FFFFFF9, 0x6FFFFFFA, 0x6FFFFFFB
DT_VERDEF, DT_VERNEED = 0x6FFFFFFC, 0x6FFFFFFE
DF_STATIC_TLS, DF_1_PIE = 0x10, 0x08000000

# Each psABI's R_*_GLOB_DAT, R_*_JUMP_SLOT and absolute word, such as R_X86_64_64.
_RELOCATIONS = {EM_386: (6, 7, 1), EM_X86_64: (6, 7, 1), EM_ARM: (21, 22, 2), EM_AARCH64: (1025, 1026, 257)}


class _ByAddress:
    """A file, read by the virtual addresses of its PT_LOAD segments."""

    size = 1 << 64

    def __init__(self, elf: ElfFile) -> None:
        self._elf = elf

    def read(self, offset: int, size: int) -> bytes:
        check_range(self, offset, size)
        file = self._elf.source
        for segment in self._elf.loadable:
            if 0 <= offset - segment.address < segment.file_size:
                start = segment.offset + offset - segment.address
                return file.read(start, min(size, file.size - start)).ljust(size, b"\0")
        raise CorruptError("an address in it lies outside its segments")


class Image:
    """`source` is read by the file's own addresses, without the load bias.

    Any method may raise CorruptError. The attributes are read at once, so their uses need no guard.
    """

    def __init__(self, path: str, elf: ElfFile, source: Source, bias: int = 0) -> None:
        self.path, self.elf, self.source, self._bias = path, elf, source, bias
        dynamic = elf.segment(PT_DYNAMIC)
        if dynamic is None:
            raise CorruptError("it has no dynamic section")
        content = source.read(dynamic.address, min(dynamic.size, MAX_DYNAMIC_BYTES))
        self.entries = dynamic_entries(content, elf.word_size)
        self.tags = dict(self.entries)
        self.needed = [self.string(value) for tag, value in self.entries if tag == DT_NEEDED]
        self.soname = self._string_tag(DT_SONAME)
        self.runpath = self._string_tag(DT_RUNPATH)
        self.rpath = self._string_tag(DT_RPATH) if self.runpath is None else None  # DT_RUNPATH overrides it.

    @classmethod
    def of_file(cls, path: str) -> Image | None:
        try:
            elf = open_elf(path)
            return cls(path, elf, _ByAddress(elf))
        except (OSError, CorruptError):
            return None

    @classmethod
    def in_memory(
        cls, path: str, memory: Memory, header: int, bias: int, deadline: Deadline | None = None
    ) -> Image:
        """`header` is the address of its ELF header in the process."""
        return cls(path, ElfFile(MemorySource(memory, header), deadline), MemorySource(memory, bias), bias)

    def _table(self, tag: int) -> int:
        if tag not in self.tags:
            raise CorruptError("its dynamic section is incomplete")
        # glibc adds the bias to some d_ptr values in place. musl does not, and nothing does in the vDSO.
        return self.tags[tag] - self._bias if self.tags[tag] >= self._bias else self.tags[tag]

    def _word(self, address: int) -> int:
        """An Elf32_Word or Elf64_Word, which are both of 32 bits."""
        return unpack(self.source, "<I", address)[0]

    def string(self, offset: int) -> str:
        return read_string(self.source, self._table(DT_STRTAB) + offset)

    def strings(self) -> bytes:
        return self.source.read(self._table(DT_STRTAB), self.tags.get(DT_STRSZ, 0))

    def _string_tag(self, tag: int) -> str | None:
        return self.string(self.tags[tag]) if tag in self.tags else None

    def symbol(self, index: int) -> Symbol:
        layout = SYMBOL_LAYOUTS[self.elf.word_size]
        content = self.source.read(self._table(DT_SYMTAB) + index * layout.size, layout.size)
        return Symbol(index, layout.unpack(content), self.elf.word_size)

    def symbol_table(self) -> SymbolTable:
        """.dynsym, whose length only the hash tables tell."""
        count = self._word(self._table(DT_HASH) + 4) if DT_HASH in self.tags else self._count_by_gnu_hash()
        entries = Window(self.source, self._table(DT_SYMTAB), count * SYMBOL_LAYOUTS[self.elf.word_size].size)
        names = Window(self.source, self._table(DT_STRTAB), self.tags.get(DT_STRSZ, 0))
        versions = Window(self.source, self._table(DT_VERSYM), 2 * count) if DT_VERSYM in self.tags else None
        return SymbolTable(self.elf, entries, names, versions)

    def definitions(self, name: str) -> list[Symbol]:
        """One for each version under which the library exports the name."""
        look_up = self._gnu_candidates if DT_GNU_HASH in self.tags else self._sysv_candidates
        try:
            symbols = [self.symbol(index) for index in look_up(os.fsencode(name))]
            return [each for each in symbols if each.defined and self.string(each.name_offset) == name]
        except (CorruptError, ZeroDivisionError):
            return []

    def _gnu_hash_table(self) -> tuple[int, int, int]:
        """The number of buckets, their address, and where the hash value of symbol 0 would be."""
        count, first_hashed, bloom_words = unpack(self.source, "<III", self._table(DT_GNU_HASH))
        buckets = self._table(DT_GNU_HASH) + 16 + bloom_words * self.elf.word_size
        return count, buckets, buckets + 4 * (count - first_hashed)

    def _gnu_chain(self, hashes: int, first: int) -> Iterator[tuple[int, int]]:
        """Each symbol's index and hash value, whose low bit ends the chain. An empty bucket holds 0."""
        for index in range(first, first + MAX_CHAIN) if first else ():
            yield index, (hashed := self._word(hashes + 4 * index))
            if hashed & 1:
                return

    def _count_by_gnu_hash(self) -> int:
        count, buckets, hashes = self._gnu_hash_table()
        last_chain = max(memoryview(self.source.read(buckets, 4 * count)).cast("I"), default=0)
        return max((index + 1 for index, _ in self._gnu_chain(hashes, last_chain)), default=0)

    def _gnu_candidates(self, name: bytes) -> Iterator[int]:
        hashed = 5381
        for byte in name:
            hashed = (hashed * 33 + byte) & 0xFFFFFFFF
        count, buckets, hashes = self._gnu_hash_table()
        chain = self._gnu_chain(hashes, self._word(buckets + 4 * (hashed % count)))
        return (index for index, value in chain if value | 1 == hashed | 1)

    def _sysv_candidates(self, name: bytes) -> Iterator[int]:
        hashed = 0
        for byte in name:
            hashed = (hashed << 4) + byte
            hashed = (hashed ^ (hashed >> 24 & 0xF0)) & 0x0FFFFFFF
        count, buckets = self._word(self._table(DT_HASH)), self._table(DT_HASH) + 8
        index = self._word(buckets + 4 * (hashed % count))
        for _ in range(MAX_CHAIN):
            if not index:
                return
            yield index
            index = self._word(buckets + 4 * (count + index))

    def _linked(self, address: int, layout: str) -> Iterator[tuple[int, tuple[int, ...]]]:
        """Verdef, Verneed or Vernaux entries. The last field of each is the distance to the next."""
        for _ in range(MAX_CHAIN):
            fields = unpack(self.source, layout, address)
            yield address, fields
            if not fields[-1]:
                return
            address += fields[-1]

    def versions(self) -> list[str]:
        """The symbol versions that it defines; none if .gnu.version_d is absent or damaged."""
        try:  # The first Verdef, VER_FLG_BASE, only repeats the soname.
            _, *records = self._linked(self._table(DT_VERDEF), "<12xII")
            return [self.string(self._word(at + names)) for at, (names, _) in records]
        except CorruptError:
            return []

    def needed_versions(self) -> dict[str, list[str]]:
        """By the name of the library that must define them."""
        records = self._linked(self._table(DT_VERNEED), "<4xIII") if DT_VERNEED in self.tags else ()
        return {
            self.string(file): [self.string(name) for _, (name, _) in self._linked(at + names, "<8xII")]
            for at, (file, names, _) in records
        }

    def symbol_slots(self, calls: bool = True) -> dict[int, int]:
        """The r_offset and symbol index of each relocation that stores a symbol's address.

        Without `calls`, those of .rela.plt and those outside the GOT are left out.
        """
        kinds = _RELOCATIONS.get(self.elf.machine, ())
        type_bits = 32 if self.elf.word_size == 8 else 8  # In r_info, below the symbol index.
        mask = (1 << type_bits) - 1
        slots: dict[int, int] = {}
        for places, infos in self._relocations(calls):
            wanted = kinds if calls and len(infos) <= MAX_POINTER_RELOCATIONS else kinds[:2]
            rows = zip(places, infos, strict=True)
            slots |= {place: info >> type_bits for place, info in rows if info & mask in wanted}
        return slots

    def _relocations(self, calls: bool) -> Iterator[tuple[memoryview, memoryview]]:
        """The r_offset and r_info columns of each table, less the leading R_*_RELATIVE entries."""
        if self.elf.word_size == 8:
            words, table, size, relative = 3, DT_RELA, DT_RELASZ, DT_RELACOUNT
        else:
            words, table, size, relative = 2, DT_REL, DT_RELSZ, DT_RELCOUNT
        stride = words * self.elf.word_size
        tables = [(table, size, self.tags.get(relative, 0) * stride)]
        for tag, size_tag, skipped in [*tables, (DT_JMPREL, DT_PLTRELSZ, 0)] if calls else tables:
            if tag in self.tags:
                length = (self.tags.get(size_tag, 0) - skipped) // stride * stride
                content = memoryview(self.source.read(self._table(tag) + skipped, length))
                rows = content.cast("Q" if self.elf.word_size == 8 else "I")
                yield rows[::words], rows[1::words]


def dynamic_entries(content: bytes, word_size: int) -> list[tuple[int, int]]:
    """The d_tag and d_un of each entry before DT_NULL."""
    whole = content[: len(content) - len(content) % (2 * word_size)]
    rows = struct.iter_unpack("<QQ" if word_size == 8 else "<II", whole)
    return list(takewhile(lambda entry: entry[0], rows))
