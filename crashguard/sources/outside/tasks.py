"""What /proc tells of a running process and its threads, without disturbing them (proc_pid_status(5))."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import NamedTuple

from crashguard.target.procfs import parse_stat, read_text, text_of

MAX_THREADS = 32_768


class Task(NamedTuple):
    id: int
    own_id: int  # In its own pid namespace, as the process itself knows it.
    name: str
    state: str
    switches: int  # How often it has left a CPU.

    @property
    def is_alive(self) -> bool:
        return self.state not in "ZX"


def _read(path: str) -> bytes:
    """Without a file object, since the process may be waiting for thousands of these."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return b""
    try:
        return os.read(descriptor, 1 << 16)
    except OSError:
        return b""
    finally:
        os.close(descriptor)


def field_of(status: str, name: str) -> list[str]:
    return status.partition(f"\n{name}:")[2].partition("\n")[0].split()


def number_of(status: str, name: str, default: int = 0) -> int:
    """The last, which in a list by namespace is the innermost."""
    return int(words[-1]) if (words := field_of(status, name)) else default


class Tasks:
    def __init__(self, pid: int) -> None:
        self._folder = f"/proc/{pid}/task"

    def ids(self) -> list[int]:
        with contextlib.suppress(OSError):
            return sorted(map(int, os.listdir(self._folder)))[:MAX_THREADS]
        return []

    def alive(self) -> list[Task]:
        """The main thread stays listed when it has ended before the others."""
        return [task for task in map(self.task, self.ids()) if task and task.is_alive]

    def task(self, id: int) -> Task | None:
        status = text_of(_read(f"{self._folder}/{id}/status"))
        if not (state := field_of(status, "State")):
            return None
        counts = field_of(status, "voluntary_ctxt_switches") + field_of(status, "nonvoluntary_ctxt_switches")
        name = status.partition("\n")[0].removeprefix("Name:\t")
        return Task(id, number_of(status, "NSpid", id), name, state[0], sum(map(int, counts)))

    def system_call(self, id: int) -> list[str]:
        """proc_pid_syscall(5): "running", or a number and registers. Nothing where the kernel hides it."""
        words = _read(f"{self._folder}/{id}/syscall").decode().split()
        is_hidden = not words and (task := self.task(id)) and task.state == "R"
        return ["running"] if is_hidden else words

    def cpu_ticks(self, id: int) -> int:
        """utime and stime, fields 14 and 15 of its stat."""
        return sum(map(int, _read(f"{self._folder}/{id}/stat").rpartition(b") ")[2].split()[11:13]))


def descendants(pid: int) -> Iterator[int]:
    """Parents before their children, less this process, which a shell among them may have started."""
    children: dict[int, list[int]] = {}
    for name in os.listdir("/proc"):
        if (
            name.isdecimal()
            and int(name) != os.getpid()
            and (stat := parse_stat(read_text(f"/proc/{name}/stat")))
        ):
            children.setdefault(stat.parent, []).append(int(name))
    pending = [pid]
    for parent in pending:
        found = sorted(children.pop(parent, ()))
        pending += found
        yield from found
