"""The end of a standard error that is a pipe or a terminal, which `crashguard run --watch` keeps."""

from __future__ import annotations

import os
import stat
from collections.abc import Mapping

VARIABLE = "CRASHGUARD_WATCHED_STDERR"  # INODE:PATH, of the program's stream and of the watcher's copy.
TAIL_BYTES = 8_192


def kept_for(stderr_inode: int | None, variables: Mapping[str, str]) -> str:
    """Nothing, unless the process still writes to its watcher."""
    inode, _, path = variables.get(VARIABLE, "").partition(":")
    return read_tail(path) if path and str(stderr_inode) == inode else ""


def read_tail(path: str) -> str:
    try:
        if not stat.S_ISREG((status := os.stat(path)).st_mode):
            return ""
        with open(path, "rb") as file:
            file.seek(max(status.st_size - TAIL_BYTES, 0))
            return file.read(TAIL_BYTES).decode(errors="replace")
    except OSError:
        return ""
