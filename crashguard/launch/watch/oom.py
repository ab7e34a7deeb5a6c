"""The evidence for an OOM kill: the counter of the program's cgroup, just before its death and after."""

import signal
import time
from collections import deque

from crashguard.collect import cgroup
from crashguard.launch.outlet import warn_if_room
from crashguard.launch.watch.forwarding import pending_signals
from crashguard.target.procfs import PF_EXITING, LiveProcess, read_text

_LONGEST_DEATH = 5  # Seconds from a kill to the exit of the shell that waited for the victim.
_NEARLY_FULL = 0.9


class OomCounter:
    def __init__(self) -> None:
        self._follow(read_text("/proc/self/cgroup"))

    def _follow(self, membership: str) -> None:
        self._membership, self._first = membership, cgroup.oom_kills(membership)
        self._counts = deque([(time.monotonic(), self._first)])

    def look(self, pid: int) -> None:
        """Move the starting point up, so that an earlier kill of another process is no evidence."""
        membership, count = read_text(f"/proc/{pid}/cgroup"), cgroup.oom_kills(self._membership)
        # Freeing a large heap takes seconds, in which the process is already in no group.
        if not membership or signal.SIGKILL in pending_signals(pid) or _is_exiting(pid):
            return
        if membership == self._membership:
            self._counts.append((now := time.monotonic(), count))
            while len(self._counts) > 2 and self._counts[1][0] < now - _LONGEST_DEATH:
                self._counts.popleft()
        else:
            self._follow(membership)

    @property
    def limit(self) -> int | None:
        return cgroup.memory_limit(self._membership)

    def rise_at_death(self) -> int | None:
        # The kernel counts before it sends the signal, so the newest count may include the program.
        return self._rise_since(list(self._counts)[-2:][0][1])

    def rise_of_late(self) -> int | None:
        """For a death further down, which was not seen as it began."""
        return self._rise_since(self._counts[0][1])

    def rise_in_all(self) -> int | None:
        return self._rise_since(self._first)

    def _rise_since(self, count: int | None) -> int | None:
        now = cgroup.oom_kills(self._membership)
        return None if now is None or count is None else max(now - count, 0)


class GroupKillNotice:
    """Where an OOM kill takes the watcher too, only what it has said beforehand is left."""

    def __init__(self, *, is_wanted: bool) -> None:
        self._membership = read_text("/proc/self/cgroup")
        is_at_risk = is_wanted and cgroup.is_killed_as_group(self._membership)
        self._limit = cgroup.memory_limit(self._membership) if is_at_risk else None
        if is_at_risk:
            warn_if_room(
                "this cgroup has memory.oom.group set, so an OOM kill ends --watch too, with no report"
            )

    def look(self) -> None:
        if self._limit and (used := cgroup.anonymous_memory(self._membership)) >= self._limit * _NEARLY_FULL:
            warn_if_room(f"this cgroup holds {used >> 20:,} MiB, and its limit is {self._limit >> 20:,} MiB")
            self._limit = None


def _is_exiting(pid: int) -> bool:
    stat = LiveProcess(pid).stat()
    return stat is None or bool(stat.flags & PF_EXITING)
