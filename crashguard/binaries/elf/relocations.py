"""Apply the relocations of an object file's DWARF, which a JIT leaves to the debugger."""

from __future__ import annotations

import struct

from crashguard.binaries.elf import EM_AARCH64, EM_X86_64, SHT_SYMTAB, ElfFile
from crashguard.binaries.elf.symtab import SymbolTable
from crashguard.binaries.source import CorruptError, Source, check_range

MAX_OBJECT_BYTES = 64 << 20

_SHT_RELA, _SHF_ALLOC = 4, 2
_RELA = struct.Struct("<QIIq")  # An Elf64_Rela, with r_info as the type and the symbol.
# The bytes that R_X86_64_64, R_X86_64_32, R_AARCH64_ABS64 and R_AARCH64_ABS32 write.
_WIDTHS = {(EM_X86_64, 1): 8, (EM_X86_64, 10): 4, (EM_AARCH64, 257): 8, (EM_AARCH64, 258): 4}


class _Copy:
    def __init__(self, source: Source) -> None:
        if source.size > MAX_OBJECT_BYTES:
            raise CorruptError(f"it is over {MAX_OBJECT_BYTES >> 20} MB")
        self.content, self.size = bytearray(source.read(0, source.size)), source.size

    def read(self, offset: int, size: int) -> bytes:
        check_range(self, offset, size)
        return bytes(self.content[offset : offset + size])


def with_dwarf_relocated(image: ElfFile) -> ElfFile:
    """The sections of code must have their addresses."""
    copy = _Copy(image.source)
    symbols = list(SymbolTable.of(image, SHT_SYMTAB) or ())
    bases = {index: each.address for index, each in enumerate(image.sections) if each.flags & _SHF_ALLOC}
    for table in image.sections:
        if table.kind != _SHT_RELA or table.info in bases:
            continue
        image.deadline.check()
        start = image.section_at(table.info).offset
        for offset, kind, index, addend in _RELA.iter_unpack(copy.read(table.offset, table.size // 24 * 24)):
            if (width := _WIDTHS.get((image.machine, kind))) and index < len(symbols):
                base, value = bases.get(symbols[index].section, 0), symbols[index].address
                value += addend + (base if value < base else 0)
                check_range(copy, start + offset, width)
                copy.content[start + offset : start + offset + width] = (value % 256**width).to_bytes(
                    width, "little"
                )
    return ElfFile(copy, image.deadline)
