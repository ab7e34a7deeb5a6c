"""The memory controller of a process's control group, in version 1 or 2 (cgroups(7))."""

from __future__ import annotations

import os
import re

from crashguard.target.procfs import read_text

_ROOT = "/sys/fs/cgroup"
_UNLIMITED = 1 << 60  # Version 1 writes a huge number.


def memory_folders(membership: str) -> list[str]:
    """The group's folder and those above it, given the text of /proc/PID/cgroup."""
    old = re.search(r"^\d+:(?:[^:\n]*,)?memory(?:,[^:\n]*)?:(/.*)", membership, re.MULTILINE)
    match = old or re.search(r"^0::(/.*)", membership, re.MULTILINE)
    if not match:
        return []
    root, parts = f"{_ROOT}/memory" if old else _ROOT, [part for part in match[1].split("/") if part]
    # A container may see its own group at the root, under the host's name for it.
    folders = ("/".join([root, *parts[:depth]]) for depth in range(len(parts), -1, -1))
    return [folder for folder in folders if os.path.isdir(folder)]


def memory_limit(membership: str) -> int | None:
    texts = (
        read_text(f"{folder}/{name}").strip()
        for folder in memory_folders(membership)
        for name in ("memory.max", "memory.limit_in_bytes")
    )
    return min((int(text) for text in texts if text.isdigit() and int(text) < _UNLIMITED), default=None)


def oom_kills(membership: str) -> int | None:
    """How many processes of the group the kernel has killed for lack of memory. Counted since Linux 4.13."""
    for folder in memory_folders(membership):
        for name in ("memory.events", "memory.oom_control"):
            if match := re.search(r"^oom_kill (\d+)$", read_text(f"{folder}/{name}"), re.MULTILINE):
                return int(match[1])
    return None


def is_killed_as_group(membership: str) -> bool:
    """Whether an OOM kill at the group's limit ends all of its processes. Version 2 only."""
    return any(
        read_text(f"{folder}/memory.oom.group").strip() == "1" for folder in memory_folders(membership)[:1]
    )


def anonymous_memory(membership: str) -> int:
    """The bytes that only swap can free, unlike the page cache. Version 2 only."""
    stat = "".join(read_text(f"{folder}/memory.stat") for folder in memory_folders(membership)[:1])
    return sum(map(int, re.findall(r"^(?:anon|shmem) (\d+)$", stat, re.MULTILINE)))
