"""Names and lines of code that was generated at run time, and so lies in no library."""

from __future__ import annotations

import contextlib
import os
import re
import time
from bisect import bisect_left
from collections.abc import Iterator
from os.path import basename
from typing import TYPE_CHECKING

from crashguard.binaries.deadline import Deadline
from crashguard.binaries.elf import SHF_EXECINSTR, SHT_DYNSYM, SHT_SYMTAB, ElfFile
from crashguard.binaries.elf.symtab import SymbolTable
from crashguard.binaries.source import CorruptError, FileSource, Memory, MemorySource, read_up_to, unpack
from crashguard.report.types import Process, ReportData
from crashguard.symbols.demangle import demangle
from crashguard.symbols.libraries import Libraries

if TYPE_CHECKING:
    from crashguard.symbols.dwarf import Place

MAX_PERF_MAP_BYTES = 64 << 20
MAX_OBJECTS = 10_000
MAX_NAME = 1024

_STEP_BYTES = 256 << 10
_PERF_LINE = rb"(?m)^(?:0x)?([0-9a-fA-F]{1,16}) (?:0x)?([0-9a-fA-F]{1,16}) ([^\r\n]+)"
_STOPPED_SECONDS = 10  # The uptime was taken before the process stopped, which makes its start seem later.
_COMPILER = r"(?i)llvm|jit|wasmtime"
_NUMBA_TAGS = r"\[abi:v\d+\](\[abi:\w+\])*"


class Generated:
    def __init__(self, symbol: str, image: ElfFile | None = None) -> None:
        """`image` is the object file that the JIT has registered."""
        self._image, function = image, demangle(symbol)
        self.function = re.sub(_NUMBA_TAGS, "", function)
        self.python_name = _python_name(self.function) if self.function != function else None

    def places(self, address: int) -> list[Place]:
        """As `dwarf.locate` gives them, where the JIT made DWARF."""
        with contextlib.suppress(CorruptError):
            if self._image and self._image.has(".debug_info"):
                from crashguard.binaries.elf.relocations import with_dwarf_relocated
                from crashguard.symbols.dwarf import locate
                from crashguard.symbols.dwarf.units import Dwarf

                return dict(locate(Dwarf(with_dwarf_relocated(self._image)), [address])).get(address, [])
        return []


def _python_name(function: str) -> str:
    """Numba's scopes are the module's path and the qualified name, with other characters as `_XX`."""
    last = function.partition("(")[0].rpartition("::")[2]
    return "<lambda>" if last == "_3clambda_3e" else last


def generated_code(
    addresses: set[int], report: ReportData, libraries: Libraries, memory: Memory, deadline: Deadline
) -> dict[int, Generated]:
    left = sorted(address for address in addresses if memory.read_up_to(address, 1))
    names = _perf_map_names(report["process"], left, deadline) if left else {}
    found = {address: Generated(name) for address, name in names.items()}
    left = [address for address in left if address not in found]
    for image in _registered_objects(report, libraries, memory, deadline) if left else ():
        with contextlib.suppress(CorruptError):
            found |= {address: Generated(name, image) for address, name in _object_names(image, left).items()}
        if not (left := [address for address in left if address not in found]):
            break
    return found


def _between(addresses: list[int], start: int, size: int) -> list[int]:
    return addresses[bisect_left(addresses, start) : bisect_left(addresses, start + size)]


def _perf_map_names(process: Process, addresses: list[int], deadline: Deadline) -> dict[int, str]:
    """Linux's tools/perf/Documentation/jit-interface.txt. A later line overrules an earlier one."""
    names = {}
    with contextlib.suppress(OSError, CorruptError):
        for start, size, name in _perf_map_lines(process, deadline):
            for address in _between(addresses, int(start, 16), int(size, 16)):
                names[address] = name[:MAX_NAME].decode(errors="backslashreplace")
    return names


def _perf_map_lines(process: Process, deadline: Deadline) -> Iterator[tuple[bytes, bytes, bytes]]:
    source = FileSource(f"/tmp/perf-{process.get('pid')}.map")
    uptime = process.get("uptime")
    started = 0 if uptime is None else time.time() - uptime - _STOPPED_SECONDS
    # Anyone can write to /tmp, and an earlier process may have had the same id.
    if (
        source.status.st_uid != os.geteuid()
        or source.status.st_mtime < started
        or source.size > MAX_PERF_MAP_BYTES
    ):
        return
    unfinished = b""
    for offset in range(0, source.size, _STEP_BYTES):
        deadline.check()
        lines, _, rest = (unfinished + read_up_to(source, offset, _STEP_BYTES)).rpartition(b"\n")
        unfinished = rest[:_STEP_BYTES]
        yield from re.findall(_PERF_LINE, lines)


def _descriptors(report: ReportData, libraries: Libraries) -> Iterator[int]:
    """Each JIT has its own. .symtab is searched only in a library that looks like one."""
    compilers = {
        library["path"] for library in report["libraries"] if re.search(_COMPILER, basename(library["path"]))
    }
    for library in sorted(report["libraries"], key=lambda library: library["path"] not in compilers):
        found = libraries.file(library)
        for kind in (SHT_DYNSYM, SHT_SYMTAB) if library["path"] in compilers else (SHT_DYNSYM,):
            with contextlib.suppress(OSError, CorruptError):
                table = SymbolTable.of(found[1], kind) if found else None
                if table and (offset := table.address_of("__jit_debug_descriptor")) and library["base"]:
                    yield int(library["base"], 16) + offset
                    break


def _registered_objects(
    report: ReportData, libraries: Libraries, memory: Memory, deadline: Deadline
) -> Iterator[ElfFile]:
    """Follow struct jit_descriptor's list of jit_code_entry (GDB's manual, "JIT Compilation Interface")."""
    source = MemorySource(memory)
    for descriptor in _descriptors(report, libraries):
        with contextlib.suppress(CorruptError):
            version, _, _, entry = unpack(source, "IIPP", descriptor)
            for _ in range(MAX_OBJECTS if version == 1 else 0):
                if not entry:
                    break
                deadline.check()
                entry, _, start, size = unpack(source, "PPPQ", entry)
                yield ElfFile(MemorySource(memory, start, size), deadline)


def _object_names(image: ElfFile, addresses: list[int]) -> dict[int, str]:
    """The JIT has set each sh_addr. In an ET_REL file, st_value counts from the section's start."""
    code = {
        index: section
        for index, section in enumerate(image.sections)
        if section.flags & SHF_EXECINSTR
        and any(0 <= address - section.address < section.size for address in addresses)
    }
    table = SymbolTable.of(image, SHT_SYMTAB) if code else None
    names = {}
    for symbol in table or ():
        if table and symbol.section in code:
            base = code[symbol.section].address
            start = symbol.address if symbol.address >= base else base + symbol.address
            for address in _between(addresses, start, symbol.size):
                names[address] = table.name_of(symbol)
    return {address: name for address, name in names.items() if name}
