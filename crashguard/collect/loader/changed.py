"""Find libraries whose files were overwritten in place while they were loaded.

Such a write changes the mapped pages too, so build ids still agree. What shows is that the loader's
relocations are gone. A file that was deleted, or replaced by a rename, lives on intact and does no harm.
"""

from __future__ import annotations

import contextlib
import os

from crashguard.binaries.elf.dynamic import DT_DEBUG, DT_INIT_ARRAY, MAX_DYNAMIC_BYTES, Image, dynamic_entries
from crashguard.binaries.source import file_start
from crashguard.facts import Facts
from crashguard.facts.loader import ChangedLibrary, ChangeSign
from crashguard.facts.memory import Module, Region
from crashguard.target.memory import WORD, ProcessMemory

CLOCK_SLACK = 2.0  # Seconds: file times and the process's age are both coarse.
RECENT = 86_400.0  # A core does not say when its process started.
HEADER_BYTES = 1024  # With the build id.


def as_at_the_end(modules: list[Module], memory: ProcessMemory, end: float) -> list[Module]:
    """Those of a core file whose files are still as the process last saw them."""
    kept = []
    for module in modules:
        with contextlib.suppress(OSError, ValueError):
            if end - RECENT < os.stat(module.path).st_ctime <= end:
                header = file_start(module.path, HEADER_BYTES)
                kept += [module] if header == memory.read_up_to(module.start, HEADER_BYTES) else []
    return kept


def find_changed(
    facts: Facts, modules: list[Module], memory: ProcessMemory, now: float
) -> list[ChangedLibrary]:
    uptime = facts.report["process"].get("uptime")
    started = 0 if uptime is None else now - uptime - CLOCK_SLACK
    changed = []
    for module in modules:
        try:
            status = os.stat(module.path)
        except OSError:
            continue
        if status.st_ctime < started:
            continue
        regions = [region for region in facts.maps if region.path == module.path]
        is_same_file = regions and not any(region.deleted for region in regions)
        if is_same_file and (sign := _sign(module, regions, status.st_size, memory)):
            changed.append(ChangedLibrary(module.path, sign, status.st_size, now - status.st_ctime))
    return changed


def _sign(module: Module, regions: list[Region], size: int, memory: ProcessMemory) -> ChangeSign | None:
    ends = (each.file_offset + each.end - each.start for each in regions if each.permissions.startswith("r"))
    if max(ends, default=0) - os.sysconf("SC_PAGE_SIZE") >= size:
        return "cut"
    on_disk = Image.of_file(module.path)
    live = dynamic_entries(memory.read_up_to(module.dynamic, MAX_DYNAMIC_BYTES), WORD)
    if on_disk is None:
        return "rewritten" if os.access(module.path, os.R_OK) else None
    if module.bias and live == on_disk.entries and not _has_relocated_constructors(module, on_disk, memory):
        return "reset"
    agree = len(live) == len(on_disk.entries) and all(
        tag == file_tag and (tag == DT_DEBUG or value in (file_value, file_value + module.bias))
        for (tag, value), (file_tag, file_value) in zip(live, on_disk.entries, strict=True)
    )
    return None if agree else "rewritten"


def _has_relocated_constructors(module: Module, on_disk: Image, memory: ProcessMemory) -> bool:
    """musl leaves PT_DYNAMIC as it is in the file, but every loader relocates .init_array."""
    if DT_INIT_ARRAY not in on_disk.tags:
        from crashguard.collect.loader.flaws import own_c_library

        return own_c_library() != "glibc"
    address = on_disk.tags[DT_INIT_ARRAY]
    return memory.read_up_to(module.bias + address, WORD) != on_disk.source.read(address, WORD)
