"""Names of code that was generated at run time, and so lies in no library."""

from __future__ import annotations

import contextlib
import os
import re
import struct
import time
from bisect import bisect_left
from collections.abc import Iterator
from os.path import basename

from crashguard.binaries.deadline import Deadline
from crashguard.binaries.elf import SHT_DYNSYM, SHT_SYMTAB, ElfFile
from crashguard.binaries.loaded import Memory, MemorySource
from crashguard.binaries.source import CorruptError, FileSource, read_up_to
from crashguard.binaries.symtab import SymbolTable
from crashguard.report.types import Process, ReportData
from crashguard.symbols.demangle import demangle
from crashguard.symbols.libraries import Libraries

MAX_PERF_MAP_BYTES = 64 << 20
MAX_OBJECTS = 10_000
MAX_NAME = 1024

_STEP_BYTES = 256 << 10
_PERF_LINE = rb"(?m)^(?:0x)?([0-9a-fA-F]{1,16}) (?:0x)?([0-9a-fA-F]{1,16}) ([^\r\n]+)"
_STOPPED_SECONDS = 10  # The uptime was taken before the process stopped, which makes its start seem later.
_COMPILER = r"(?i)llvm|jit|wasmtime"
_NUMBA_TAGS = r"\[abi:v\d+\](\[abi:\w+\])*"
_SHF_EXECINSTR = 4


def generated_names(
    addresses: set[int], report: ReportData, libraries: Libraries, memory: Memory, deadline: Deadline
) -> dict[int, str]:
    left = sorted(address for address in addresses if memory.read_up_to(address, 1))
    names = _perf_map_names(report["process"], left, deadline) if left else {}
    left = [address for address in left if address not in names]
    for image in _registered_objects(report, libraries, memory, deadline) if left else ():
        with contextlib.suppress(CorruptError):
            names |= _object_names(image, left)
        if not (left := [address for address in left if address not in names]):
            break
    return {address: re.sub(_NUMBA_TAGS, "", demangle(name)) for address, name in names.items()}


def _perf_map_names(process: Process, addresses: list[int], deadline: Deadline) -> dict[int, str]:
    """From the list that JITs keep for perf. A later line overrules an earlier one."""
    names = {}
    with contextlib.suppress(OSError, CorruptError):
        for start, size, name in _perf_map_lines(process, deadline):
            low = int(start, 16)
            for address in addresses[
                bisect_left(addresses, low) : bisect_left(addresses, low + int(size, 16))
            ]:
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
    """Each JIT keeps its own list for GDB. Private symbols are searched only in what looks like one."""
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
    source = MemorySource(memory)

    def read(layout: str, address: int) -> tuple[int, ...]:
        return struct.unpack(layout, source.read(address, struct.calcsize(layout)))

    for descriptor in _descriptors(report, libraries):
        with contextlib.suppress(CorruptError):
            version, _, _, entry = read("IIPP", descriptor)
            for _ in range(MAX_OBJECTS if version == 1 else 0):
                if not entry:
                    break
                deadline.check()
                entry, _, start, size = read("PPPQ", entry)
                yield ElfFile(MemorySource(memory, start, size), deadline)


def _object_names(image: ElfFile, addresses: list[int]) -> dict[int, str]:
    """The JIT has set each section's address. Symbols mostly count from their section's start."""
    code = {
        index: section
        for index, section in enumerate(image.sections)
        if section.flags & _SHF_EXECINSTR
        and any(0 <= address - section.address < section.size for address in addresses)
    }
    table = SymbolTable.of(image, SHT_SYMTAB) if code else None
    names = {}
    for symbol in table or ():
        if table and symbol.section in code:
            base = code[symbol.section].address
            start = symbol.start if symbol.start >= base else base + symbol.start
            for address in addresses[
                bisect_left(addresses, start) : bisect_left(addresses, start + symbol.size)
            ]:
                names[address] = table.name_of(symbol)
    return {address: name for address, name in names.items() if name}
