"""A dead process's memory: what its core holds, and the code that it leaves to the libraries' files."""

from __future__ import annotations

import contextlib
import os
from bisect import bisect_right
from functools import lru_cache

from crashguard.binaries.elf import MAGIC, PF_W, PF_X, ElfFile, Segment, open_elf
from crashguard.binaries.roots import under
from crashguard.binaries.source import CorruptError, MemorySource, read_up_to
from crashguard.facts.memory import MemoryMap, Region
from crashguard.sources.outside.core_file import CoreFile
from crashguard.sources.outside.unwinder import PAGE
from crashguard.target.memory import WORD, ProcessMemory
from crashguard.target.procfs import DELETED

MAX_OPEN_FILES = 64
MAX_READ = 256 << 20

_PF_R = 4


class Dumped:
    """The core's own part."""

    def __init__(self, core: CoreFile) -> None:
        self._source = core.source
        self._segments = sorted(core.segments, key=lambda segment: segment.address)
        self._starts = [segment.address for segment in self._segments]

    def segment(self, address: int) -> Segment | None:
        """The one that holds this byte, or would if the file were whole."""
        segment = self._segments[index - 1] if (index := bisect_right(self._starts, address)) else None
        return (
            segment if segment and address - segment.address < min(segment.file_size, segment.size) else None
        )

    def read_up_to(self, address: int, size: int) -> bytes:
        """From one segment."""
        if segment := self.segment(address):
            inside = address - segment.address
            with contextlib.suppress(CorruptError):
                return read_up_to(
                    self._source, segment.offset + inside, min(size, segment.file_size - inside)
                )
        return b""


class CoreMemory(ProcessMemory):
    def __init__(self, core: CoreFile, root: str, renamed: dict[str, str]) -> None:
        """`renamed` has the files that the user has given in place of some paths."""
        self.word, self._root, self._dumped = WORD, root, Dumped(core)
        self.unusable: dict[str, str] = {}  # Why, by the path that the process had.
        self.misses = 0  # Reads of what a cut, or a file that is not at hand, has lost.
        self.file = lru_cache(MAX_OPEN_FILES)(self._verified)
        files = [each._replace(path=renamed.get(each.path, each.path)) for each in core.files]
        self._given = set(renamed.values())
        self._headers = {
            each.path.removesuffix(DELETED): each.start for each in reversed(files) if not each.offset
        }
        by_start = {each.start: each for each in files}
        regions = {
            segment.address: Region(
                segment.address, segment.address + segment.size, _permissions(segment) + "p"
            )
            for segment in core.segments
        }
        for start, end, offset, name in by_start.values():
            path = name.removesuffix(DELETED)
            # `gcore` writes no segment for a mapping that it leaves out.
            permissions = (
                regions[start].permissions[:3] if start in regions else self._as_linked(path, offset)
            )
            is_library = self._header(path).startswith(MAGIC)  # Whether a file is shared, no core says.
            regions[start] = Region(start, end, permissions + "p" * is_library, offset, 0, path, path != name)
        self.maps = MemoryMap(regions.values())

    def _header(self, path: str) -> bytes:
        return self._dumped.read_up_to(self._headers.get(path, 0), PAGE)

    def _as_linked(self, path: str, offset: int) -> str:
        with contextlib.suppress(CorruptError):
            segments = ElfFile(MemorySource(self._dumped, self._headers.get(path, 0), PAGE)).loadable
            for each in segments:
                if each.offset & -PAGE <= offset < each.offset + each.file_size and not each.flags & PF_W:
                    return _permissions(each)
        return "r--"

    def _verified(self, path: str) -> ElfFile | None:
        """The file, if the first page of its mapping shows that it is the one that the process had."""
        header, local = self._header(path), path if path in self._given else under(self._root, path)
        if not header.startswith(MAGIC):
            return None
        build_id = None
        with contextlib.suppress(CorruptError):
            build_id = ElfFile(MemorySource(self._dumped, self._headers[path], PAGE)).build_id
        try:
            elf = open_elf(local if os.path.lexists(local) or not build_id else path)
            if elf.build_id == build_id if build_id else header.startswith(read_up_to(elf.source, 0, PAGE)):
                return elf
            self.unusable[path] = f"{local} is another build"
        except OSError as error:
            self.unusable[path] = f"{local} cannot be opened: {error.strerror}"
        except CorruptError as error:
            self.unusable[path] = f"{local} is not used: {error}"
        return None

    def _read_some(self, address: int, size: int) -> bytes:
        if self._dumped.segment(address):
            content = self._dumped.read_up_to(address, size)
            self.misses += not content
            return content
        region = self.maps.containing(address)
        if not region or not region.path or not region.is_file:
            return b""
        if elf := self.file(region.path):
            with contextlib.suppress(CorruptError):
                offset, size = region.file_offset + address - region.start, min(size, region.end - address)
                # The last page of a mapping has zeros beyond the end of the file.
                return read_up_to(elf.source, offset, size).ljust(min(size, -offset % PAGE or PAGE), b"\0")
        self.misses += region.path in self.unusable
        return b""

    def read_up_to(self, address: int, size: int) -> bytes:
        parts, end = [], address + min(size, MAX_READ)
        while address < end and (part := self._read_some(address, end - address)):
            parts.append(part)
            address += len(part)
        return b"".join(parts)

    def lacks(self, address: int) -> bool:
        return self.maps.containing(address) is not None


def _permissions(segment: Segment) -> str:
    return "".join(
        each if segment.flags & bit else "-" for each, bit in zip("rwx", (_PF_R, PF_W, PF_X), strict=True)
    )
