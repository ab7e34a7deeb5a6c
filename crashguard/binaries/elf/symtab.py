"""Names from .symtab or .dynsym (gABI chapter 4, "Symbol Table"), in one pass without keeping the table."""

from __future__ import annotations

import struct
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator

from crashguard.binaries.elf import EM_ARM, ElfFile
from crashguard.binaries.source import CorruptError, Source, read_string, read_up_to, unpack

MAX_ALIASES = 64  # Identical code folding can give one address thousands of names.
MAX_NAME_BYTES = 64 << 20

STB_LOCAL, STB_GLOBAL, STB_WEAK = 0, 1, 2
STT_NOTYPE, STT_OBJECT, STT_FUNC, STT_GNU_IFUNC = 0, 1, 2, 10
SYMBOL_LAYOUTS = {4: struct.Struct("<IIIBxH"), 8: struct.Struct("<IBxHQQ")}  # By word size.

_ENTRIES_A_PASS = 4_096  # Under malloc's M_MMAP_THRESHOLD, so that each pass reuses the same pages.
_NAME_BYTES_A_PASS = 1 << 20
_SHN_UNDEF = 0
_CODE_TYPES = (STT_NOTYPE, STT_FUNC, STT_GNU_IFUNC)
_VERSYM_HIDDEN = 0x8000
_NOT_ZERO = bytes([0] + [1] * 255)


class Symbol:
    """An Elf32_Sym or Elf64_Sym. `address` is st_value."""

    __slots__ = ("address", "binding", "defined", "index", "kind", "name_offset", "section", "size")

    def __init__(self, index: int, fields: tuple[int, ...], word_size: int) -> None:
        self.index = index
        if word_size == 8:
            self.name_offset, info, self.section, self.address, self.size = fields
        else:
            self.name_offset, self.address, self.size, info, self.section = fields
        self.binding, self.kind = divmod(info, 16)
        self.defined = self.section != _SHN_UNDEF


class SymbolTable:
    def __init__(self, elf: ElfFile, entries: Source, names: Source, versions: Source | None = None) -> None:
        self.elf = elf
        self._entries = entries
        self._names = names
        self._versions = versions
        self._layout = SYMBOL_LAYOUTS[elf.word_size]

    @classmethod
    def of(cls, elf: ElfFile, kind: int) -> SymbolTable | None:
        """The file's SHT_SYMTAB or SHT_DYNSYM table."""
        section = next((section for section in elf.sections if section.kind == kind), None)
        if section is None:
            return None
        versions = elf.content(".gnu.version") if section.address else None
        return cls(elf, elf.stored(section), elf.stored(elf.section_at(section.link)), versions)

    def name_of(self, symbol: Symbol) -> str:
        return read_string(self._names, symbol.name_offset)

    def _passes(self) -> Iterator[tuple[int, bytes]]:
        size = self._layout.size
        for first in range(0, self._entries.size // size, _ENTRIES_A_PASS):
            self.elf.deadline.check()
            content = read_up_to(self._entries, first * size, _ENTRIES_A_PASS * size)
            yield first, content[: len(content) // size * size]

    def __iter__(self) -> Iterator[Symbol]:
        for first, content in self._passes():
            for index, fields in enumerate(self._layout.iter_unpack(content), first):
                yield Symbol(index, fields, self.elf.word_size)

    def named(self) -> Iterator[tuple[str, Symbol]]:
        """Each symbol with its name, which is quicker than `name_of` for them all."""
        names = read_up_to(self._names, 0, MAX_NAME_BYTES)
        for symbol in self:
            name = names[symbol.name_offset : names.find(b"\0", symbol.name_offset)]
            yield name.decode(errors="backslashreplace"), symbol

    def address_of(self, name: str) -> int | None:
        """Where the file defines this symbol."""
        size = self._layout.size
        for offset in self._name_offsets(name.encode() + b"\0"):
            key = offset.to_bytes(4, "little")  # st_name comes first in an entry.
            for first, content in self._passes():
                position = -1
                while (position := content.find(key, position + 1)) >= 0:
                    if position % size == 0:
                        fields = self._layout.unpack_from(content, position)
                        if (symbol := Symbol(first + position // size, fields, self.elf.word_size)).defined:
                            return symbol.address
        return None

    def _name_offsets(self, name: bytes) -> Iterator[int]:
        for start in range(0, min(self._names.size, 1 << 31), _NAME_BYTES_A_PASS):
            self.elf.deadline.check()
            position = read_up_to(self._names, start, _NAME_BYTES_A_PASS + len(name) - 1).find(name)
            if position >= 0:
                yield start + position

    def names_at(self, addresses: Collection[int], function_starts: dict[int, int]) -> dict[int, str]:
        """The name of the function that holds each address, where there is one.

        Assembly often leaves st_size at 0. Such a symbol counts only if it stands at the initial
        location of the address's FDE, which is in `function_starts`.
        """
        # Linkers merge the .ARM.exidx entries of neighbouring functions, so those do not give a start.
        starts = {} if self.elf.machine == EM_ARM else function_starts
        starts = {address: starts[address] for address in addresses if address in starts}
        holders: dict[int, list[Symbol]] = defaultdict(list)
        for symbol, covered in self._covering(sorted({*addresses, *starts.values()})):
            if not symbol.size:
                covered = [address for address, start in starts.items() if start == symbol.address]
            for address in covered:
                holders[address].append(symbol)
        names = {address: self._best_name(holders[address]) for address in addresses if address in holders}
        return {address: name for address, name in names.items() if name}

    def _covering(self, addresses: list[int]) -> Iterator[tuple[Symbol, list[int]]]:
        sieve = _Sieve(addresses, self.elf.word_size)
        unpack_from, stride = self._layout.unpack_from, self._layout.size
        start_field = 3 if self.elf.word_size == 8 else 1
        thumb_bit = int(self.elf.machine == EM_ARM)
        bounded = [*addresses, 1 << 66]
        for first, content in self._passes():
            for row in sieve.rows(content):
                fields = unpack_from(content, row * stride)
                start, size = fields[start_field] & ~thumb_bit, fields[start_field + 1]
                low = bisect_left(bounded, start)
                if bounded[low] >= start + (size or 1):
                    continue
                symbol = Symbol(first + row, fields, self.elf.word_size)
                symbol.address = start
                # Labels, such as the mapping symbols $a, $t, $d and $x, have neither a type nor a size.
                if symbol.defined and symbol.kind in _CODE_TYPES and (size or symbol.kind != STT_NOTYPE):
                    yield symbol, addresses[low : bisect_left(bounded, start + size)]

    def _best_name(self, symbols: list[Symbol]) -> str:
        innermost = min((not symbol.size, -symbol.address, symbol.size) for symbol in symbols)
        aliases = [each for each in symbols if (not each.size, -each.address, each.size) == innermost]
        return min(map(self._ranked, aliases[:MAX_ALIASES]))[-1]

    def _ranked(self, symbol: Symbol) -> tuple[bool, bool, bool, int, bool, int, str]:
        """The name that callers write sorts first: free, before cfree, __libc_free and __GI___libc_free."""
        name, at, version = self.name_of(symbol).partition("@")
        name = name.removeprefix("__GI_")
        obsolete = bool(at and not version.startswith("@")) or self._is_hidden(symbol)
        underscores = len(name) - len(name.lstrip("_"))
        local, weak = symbol.binding == STB_LOCAL, symbol.binding == STB_WEAK
        return not name, local, obsolete, underscores, weak, len(name), name

    def _is_hidden(self, symbol: Symbol) -> bool:
        try:
            return bool(self._versions and unpack(self._versions, "<H", 2 * symbol.index)[0] & _VERSYM_HIDDEN)
        except CorruptError:
            return False


class _Sieve:
    """Picks the entries that could hold one of the addresses, with no loop in Python over the others.

    A symbol of under 64 KiB starts in the address's own 64 KiB block or in the one before. Bytes 2 and 3
    of st_value name its block, so a slice with a step takes each from all entries at once,
    and `translate` tests it. The answers, a byte an entry, are combined as one large integer.
    Byte 1 narrows symbols of under 256 bytes, which most are, in the same way.
    """

    def __init__(self, addresses: list[int], word_size: int) -> None:
        self._stride, self._start_at, self._size_at = (24, 8, 16) if word_size == 8 else (16, 4, 8)
        near = {((address >> 8) - before) & 0xFF for address in addresses for before in (0, 1)}
        self._second_bytes = bytes(value in near for value in range(256))
        self._third_bytes: dict[int, bytearray] = defaultdict(lambda: bytearray(256))
        for block in {(address >> 16) - before for address in addresses for before in (0, 1)}:
            self._third_bytes[block >> 8 & 0xFF][block & 0xFF] = 1

    def rows(self, content: bytes) -> Iterator[int]:
        def where(column: bytes, table: bytes | bytearray) -> int:
            return int.from_bytes(column.translate(table), "little")

        def size_has(byte: int) -> int:
            return where(content[self._size_at + byte :: self._stride], _NOT_ZERO)

        second, third, fourth = (content[self._start_at + byte :: self._stride] for byte in (1, 2, 3))
        in_block = 0
        for value, thirds in self._third_bytes.items():
            if value in fourth:
                in_block |= where(fourth, bytes(value) + b"\1" + bytes(255 - value)) & where(third, thirds)
        chosen = (in_block & (where(second, self._second_bytes) | size_has(1))) | size_has(2) | size_has(3)
        flags = chosen.to_bytes(len(third), "little")
        row = -1
        while (row := flags.find(1, row + 1)) >= 0:
            yield row
