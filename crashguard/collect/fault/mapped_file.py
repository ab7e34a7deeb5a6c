"""The present state of a file that the process has mapped."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator

from crashguard.facts.fault import MappedFile
from crashguard.facts.memory import Region


def examine_file(region: Region, pid: int) -> MappedFile:
    for path in _names(region, pid):
        with contextlib.suppress(OSError):
            status = os.stat(path)
            # An overlay file system gives the map another inode number than it gives to `stat`.
            if status.st_ino == region.inode or (path == region.path and not region.deleted):
                return MappedFile(status.st_size, _free_bytes(path), time.time() - status.st_mtime)
    folder = os.path.dirname(region.path or "/")
    return MappedFile(None, None if folder == "/" else _free_bytes(folder))


def _names(region: Region, pid: int) -> Iterator[str]:
    """A deleted file, such as most shared memory, can be reached only through /proc."""
    if region.path and not region.deleted:
        yield region.path
    yield f"/proc/{pid}/map_files/{region.start:x}-{region.end:x}"
    with contextlib.suppress(OSError):
        for entry in os.scandir(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):
                if os.readlink(entry.path).startswith(region.path or ""):
                    yield entry.path


def _free_bytes(path: str) -> int | None:
    try:
        system = os.statvfs(path)
    except OSError:
        return None
    return system.f_bavail * system.f_frsize if system.f_blocks else None
