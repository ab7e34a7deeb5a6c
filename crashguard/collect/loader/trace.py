"""Read the history of loads that csrc/preload/audit.c kept in the process, through rtld-audit(7)."""

from __future__ import annotations

import contextlib
import os
from dataclasses import dataclass, field
from typing import NamedTuple

from crashguard.binaries.elf import PT_DYNAMIC, SHT_DYNSYM, SHT_SYMTAB, ElfFile
from crashguard.binaries.elf.dynamic import Image
from crashguard.binaries.elf.symtab import SymbolTable
from crashguard.binaries.source import CorruptError
from crashguard.collect.loader.search import Search
from crashguard.facts.loader import UnloadedLibrary
from crashguard.facts.memory import Region
from crashguard.report.blank import iso_time
from crashguard.report.types import LoaderEvent, LoadOutcome
from crashguard.symbols.demangle import demangle
from crashguard.target.memory import ProcessMemory

MAX_HISTORY_BYTES = 250_000

_RING_SYMBOL = "crashguard_loader_trace"
_COUNTER_BYTES = 8
_MAX_ENTRY_BYTES = 4300
# Legacy hwcaps: before 2.37 glibc tries a dozen under each folder, which would bury those that matter.
_CPU_SUBFOLDERS = frozenset(("tls", "haswell", "xeon_phi", "avx512_1", "x86_64", "aarch64", "atomics"))


class Entry(NamedTuple):
    event: str
    time: float
    thread: int
    link_map: int
    bias: int
    dynamic: int
    text: str


@dataclass
class Load:
    """One name that the loader was asked for, and what came of it."""

    name: str
    time: float
    thread: int
    requester: str | None
    root: Load | None = None  # For a dependency: the `dlopen` that led to it.
    tried: list[str] = field(default_factory=list)
    outcome: LoadOutcome = "failed"
    path: str | None = None
    bias: int = 0
    dynamic: int = 0
    closed: float | None = None


def read_entries(audit_library: Region, memory: ProcessMemory) -> tuple[list[Entry], bool]:
    """The entries, oldest first, and whether earlier ones were overwritten."""
    image = Image.of_file(audit_library.path or "")
    [ring] = image.definitions(_RING_SYMBOL) if image else []
    start, size = audit_library.start + ring.address, ring.size - _COUNTER_BYTES
    written = memory.integer(start, _COUNTER_BYTES)
    content = memory.read(start + _COUNTER_BYTES, min(written, size))
    wrapped = written + _MAX_ENTRY_BYTES > size
    if wrapped:  # The oldest bytes may belong to an entry that is being written.
        oldest_first = content[written % size :] + content[: written % size]
        content = oldest_first[_MAX_ENTRY_BYTES:].partition(b"\0")[2]
    entries = []
    for line in os.fsdecode(content).split("\0"):
        with contextlib.suppress(ValueError):
            event, time, thread, link_map, bias, dynamic, text = line.split(" ", 6)
            addresses = int(link_map, 16), int(bias, 16), int(dynamic, 16)
            entries.append(Entry(event, float(time), int(thread), *addresses, text))
    return entries, wrapped


def loads_of(entries: list[Entry], search: Search) -> list[Load]:
    present = {module.link_map: module for module in search.loaded.modules}
    loads: list[Load] = []
    opened: dict[int, Load] = {}  # By struct link_map, whose address the loader reuses.
    unsettled: set[int] = set()
    for entry in entries:
        known = opened.get(entry.link_map)
        waiting = loads[-1] if loads and loads[-1].path is None else None
        if entry.event == "R":
            requester = known or present.get(entry.link_map)
            root = (known.root or known) if known and entry.link_map in unsettled else None
            loads.append(Load(entry.text, entry.time, entry.thread, requester and requester.path, root))
        elif entry.event == "T" and waiting:
            waiting.tried.append(entry.text)
        elif entry.event == "O":
            load = waiting or Load(entry.text, entry.time, entry.thread, None)
            loads += [] if waiting else [load]
            module = present.get(entry.link_map)
            still_there = module and (module.dynamic, module.name) == (entry.dynamic, entry.text)
            load.path = module.path if module and still_there else search.absolute(entry.text)
            load.name = load.name or load.path
            load.outcome, load.bias, load.dynamic = "undone", entry.bias, entry.dynamic
            opened[entry.link_map] = load
            unsettled.add(entry.link_map)
        elif entry.event == "C" and known:
            known.outcome, known.closed = "unloaded", entry.time
        elif entry.event == "S":
            unsettled.clear()
    # The loader does not say when it takes back a failed `dlopen`: what is gone unclosed was undone.
    for link_map, load in opened.items():
        if link_map in present and present[link_map].dynamic == load.dynamic:
            load.outcome, load.closed = "loaded", None
    _mark_found_again(loads, search)
    return loads


def _mark_found_again(loads: list[Load], search: Search) -> None:
    """A search also ends without a load when it comes upon a loaded file under another name."""
    earlier: set[str] = set()
    for load in loads:
        if load.outcome in ("loaded", "unloaded") and load.path:
            earlier.add(load.path)
        elif load.outcome == "failed":
            last = os.path.realpath(search.absolute(load.tried[-1] if load.tried else load.name))
            if last in earlier:
                load.outcome, load.path = "already-loaded", last


def history_of(loads: list[Load]) -> list[LoaderEvent]:
    """The newest loads that fit the report."""
    events: list[LoaderEvent] = []
    room = MAX_HISTORY_BYTES
    for load in reversed(loads):
        tried = [path for path in load.tried[:-1] if not _is_for_one_cpu(path)] + load.tried[-1:]
        event: LoaderEvent = {
            "time": iso_time(load.time),
            "name": load.name,
            "requester": load.requester,
            "tried": list(dict.fromkeys(tried)),
            "outcome": load.outcome,
            "path": load.path,
        }
        room -= len(ascii(event))
        if room < 0:
            break
        events.append(event)
    return events[::-1]


def _is_for_one_cpu(path: str) -> bool:
    return "/glibc-hwcaps/" in path or os.path.basename(os.path.dirname(path)) in _CPU_SUBFOLDERS


def find_unloaded(address: int, loads: list[Load], now: float) -> UnloadedLibrary | None:
    """The library that lay at the address until `dlclose` removed it. Of several in turn, the last."""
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
