"""Names of code that was generated at run time, and so lies in no library."""

from __future__ import annotations

import os
import re
from bisect import bisect_left

from crashguard.symbols.deadline import Deadline
from crashguard.symbols.source import CorruptError, FileSource, read_up_to

MAX_PERF_MAP_BYTES = 64 << 20
MAX_NAME = 1024
CLOCK_SLACK = 10  # Seconds that the process may have stood still, by which its start seems later.

_STEP_BYTES = 256 << 10
_PERF_LINE = rb"(?m)^(?:0x)?([0-9a-fA-F]{1,16}) (?:0x)?([0-9a-fA-F]{1,16}) ([^\r\n]+)"


def perf_map_names(pid: int, started: float, addresses: list[int], deadline: Deadline) -> dict[int, str]:
    """Names for the sorted addresses from the list that JITs keep for perf. A later line overrules."""
    names: dict[int, str] = {}
    try:
        source = FileSource(f"/tmp/perf-{pid}.map")
        # Anyone can write to /tmp, and an earlier process may have had the same id.
        if source.status.st_uid != os.geteuid() or source.status.st_mtime < started:
            return {}
        if source.size > MAX_PERF_MAP_BYTES:
            return {}
        unfinished = b""
        for offset in range(0, source.size, _STEP_BYTES):
            deadline.check()
            lines, _, rest = (unfinished + read_up_to(source, offset, _STEP_BYTES)).rpartition(b"\n")
            unfinished = rest[:_STEP_BYTES]
            for start, size, name in re.findall(_PERF_LINE, lines):
                low = int(start, 16)
                for address in addresses[
                    bisect_left(addresses, low) : bisect_left(addresses, low + int(size, 16))
                ]:
                    names[address] = name[:MAX_NAME].decode(errors="backslashreplace")
    except (OSError, CorruptError):
        return {}
    return names
