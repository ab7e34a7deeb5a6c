"""Find the library that lay at the fault address until `dlclose` removed it."""

from __future__ import annotations

import contextlib

from crashguard.binaries.elf import SHT_DYNSYM, SHT_SYMTAB, open_elf
from crashguard.binaries.image import PT_DYNAMIC, PT_LOAD, Image
from crashguard.binaries.source import CorruptError
from crashguard.binaries.symtab import SymbolTable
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
        if image and not any(each.kind == PT_DYNAMIC and each.address == dynamic for each in image.segments):
            image = None  # Another file has taken its name.
        # Without the file, the dynamic section marks the end of the code and constants.
        ends = [each.address + each.size for each in image.segments if each.kind == PT_LOAD] if image else []
        if offset < max(ends, default=dynamic):
            function = _name_at(load.path, offset) if image else None
            return UnloadedLibrary(load.path, offset, function, now - load.closed)
    return None


def _name_at(path: str, offset: int) -> str | None:
    with contextlib.suppress(OSError, CorruptError):
        file = open_elf(path)
        table = SymbolTable.of(file, SHT_SYMTAB) or SymbolTable.of(file, SHT_DYNSYM)
        if table and (name := table.names_at([offset], {}).get(offset)):
            return demangle(name)
    return None
