"""The memory map and the libraries of a record."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable

from crashguard.facts.memory import MemoryMap, Module, Region
from crashguard.report.types import Library, Mapping
from crashguard.sources.record import RawModule, Record, path_of

WHOLE_MAP = 300  # A longer map is given only around the addresses that matter.
NEAR_MAPPINGS = 20

_ROW = re.compile(r"^([0-9a-f]+)-([0-9a-f]+) ([-r][-w][-x][ps]) ([0-9a-f]+) \S+ ([0-9]{1,20}) *(.*)\n", re.M)
_DELETED = " (deleted)"


def memory_map(record: Record) -> MemoryMap:
    return MemoryMap(
        Region(
            int(start, 16),
            int(end, 16),
            permissions,
            int(offset, 16),
            int(inode),
            path.removesuffix(_DELETED).replace("\\012", "\n") or None,
            path.endswith(_DELETED),
        )
        for start, end, permissions, offset, inode, path in _ROW.findall(path_of(record.blob("maps")))
    )


def mappings(maps: MemoryMap, addresses: Iterable[int | None]) -> list[Mapping]:
    shown = set(maps) if len(maps) <= WHOLE_MAP else {r for r in maps if r.path in ("[heap]", "[stack]")}
    for address in addresses:
        if address is not None:
            shown.update(maps.around(address, NEAR_MAPPINGS, NEAR_MAPPINGS))
    return [
        {"start": hex(each.start), "end": hex(each.end), "permissions": each.permissions, "path": each.path}
        for each in sorted(shown, key=lambda region: region.start)
    ]


def modules(record: Record, maps: MemoryMap) -> list[Module]:
    executable = path_of(record.blob("exe")).removesuffix(_DELETED) or "the executable"
    return [
        Module(
            _mapped_file(raw, maps) or raw.name or (executable if raw is record.modules[0] else "[vdso]"),
            raw.name,
            raw.bias,
            raw.start,
            raw.end,
            raw.dynamic,
            raw.link_map,
            raw.build_id.hex() or None,
        )
        for raw in record.modules
    ]


def _mapped_file(module: RawModule, maps: MemoryMap) -> str | None:
    regions = (maps.containing(address) for address in (module.dynamic, module.start))
    return next((region.path for region in regions if region and region.is_file), None)


def library(module: Module) -> Library:
    size = module.end - module.bias if module.end > module.bias else None
    return {
        "path": module.path,
        "base": hex(module.bias),
        "size": size,
        "build_id": module.build_id,
        "package": None,
    }


class ModuleIndex:
    def __init__(self, loaded: list[Module]) -> None:
        self._modules = sorted(loaded, key=lambda module: module.start)
        self._starts = [module.start for module in self._modules]

    def containing(self, address: int) -> Module | None:
        index = bisect_right(self._starts, address)
        return self._modules[index - 1] if index and address < self._modules[index - 1].end else None
