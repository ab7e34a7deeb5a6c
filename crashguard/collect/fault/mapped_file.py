"""The present state of a file that the process has mapped."""

from __future__ import annotations

import contextlib
import os
import time

from crashguard.facts.fault import MappedFile
from crashguard.facts.memory import Region
from crashguard.target.procfs import LiveProcess


def examine_file(region: Region, process: LiveProcess) -> MappedFile:
    for path in process.names_of(region):
        with contextlib.suppress(OSError):
            status = os.stat(path)
            # An overlay file system gives the map another inode number than it gives to `stat`.
            if status.st_ino == region.inode or (path == region.path and not region.deleted):
                return MappedFile(status.st_size, _free_bytes(path), time.time() - status.st_mtime)
    folder = os.path.dirname(region.path or "/")
    return MappedFile(None, None if folder == "/" else _free_bytes(folder))


def _free_bytes(path: str) -> int | None:
    try:
        system = os.statvfs(path)
    except OSError:
        return None
    return system.f_bavail * system.f_frsize if system.f_blocks else None
