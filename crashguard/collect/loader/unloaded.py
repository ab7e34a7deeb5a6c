"""Find the library that lay at the fault address until `dlclose` removed it."""

from __future__ import annotations

import contextlib

from crashguard.binaries.elf import PT_DYNAMIC, SHT_DYNSYM, SHT_SYMTAB, ElfFile
from crashguard.binaries.elf.dynamic import Image
from crashguard.binaries.elf.symtab import SymbolTable
from crashguard.binaries.source import CorruptError
from crashguard.collect.loader.trace import Load
from crashguard.facts.loader import UnloadedLibrary
from crashguard.symbols.demangle import demangle


def find_unloaded(address: int, loads: list[Load], now: float) -> UnloadedLibrary | None:
    """Of several that lay there in turn, the last."""
    for load in reversed(loads):
        if load.closed is None or not load.path or address < load.bias:
            continue
        offset, dynamic = address - load.bias, load.dynamic - load.bias
        image = Image.of_file(load.path)
        if image and (segment := image.elf.segment(PT_DYNAMIC)) and segment.address != dynamic:
            image = None  # Another file has taken its name.
        # Without the file, l_ld, the address of PT_DYNAMIC, marks the end of .text and .rodata.
        ends = [each.address + each.size for each in image.elf.loadable] if image else []
        if offset < max(ends, default=dynamic):
            function = _name_at(image.elf, offset) if image else None
            return UnloadedLibrary(load.path, offset, function, now - load.closed)
    return None


def _name_at(file: ElfFile, offset: int) -> str | None:
    with contextlib.suppress(OSError, CorruptError):
        table = SymbolTable.of(file, SHT_SYMTAB) or SymbolTable.of(file, SHT_DYNSYM)
        if table and (name := table.names_at([offset], {}).get(offset)):
            return demangle(name)
    return None
