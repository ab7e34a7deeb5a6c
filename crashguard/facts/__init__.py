"""The types that diagnosis rules read."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from crashguard.facts.guard import GuardFacts
from crashguard.facts.loader import LoaderFacts
from crashguard.facts.memory import MemoryMap
from crashguard.report.roles import crashed_thread, innermost_native_run, responsible_frame
from crashguard.report.types import Frame, NativeFrame, ReportData


class Sender(NamedTuple):
    pid: int
    uid: int
    command: str | None


class MappedFile(NamedTuple):
    """The file behind the fault address."""

    size: int | None
    free_bytes: int | None


class LockWait(NamedTuple):
    """A thread that waits, with no time limit, for a mutex."""

    thread: int
    mutex: int
    owner: int


class Kill(NamedTuple):
    """What a watching parent saw of a SIGKILL."""

    oom_kills: int | None  # How far the cgroup's counter rose at the time of the death.


@dataclass
class Facts:
    """The report so far, and what rules need beyond it. Anything may be unknown, above all from a log."""

    report: ReportData
    maps: MemoryMap = field(default_factory=MemoryMap)
    access: Literal["read", "write", "execute"] | None = None
    program_counter: int | None = None
    stack_pointer: int | None = None
    instruction: bytes = b""
    errno: int | None = None
    sender: Sender | None = None
    mapped_file: MappedFile | None = None
    exception_type: str | None = None
    freed_pointer: int | None = None
    callback_freed: bool = False
    lock_waits: list[LockWait] = field(default_factory=list)
    threads_at_fork: list[str] | None = None  # Libraries whose threads stayed with the parent.
    kill: Kill | None = None
    loader: LoaderFacts = field(default_factory=LoaderFacts)
    guard: GuardFacts | None = None

    @property
    def signal_name(self) -> str | None:
        return self.report["signal"]["name"] if self.report["signal"] else None

    @property
    def signal_code(self) -> str | None:
        return self.report["signal"]["code"] if self.report["signal"] else None

    @property
    def fault_address(self) -> int | None:
        address = self.report["signal"]["address"] if self.report["signal"] else None
        return None if address is None else int(address, 16)

    @property
    def message(self) -> str:
        return self.report["message"] or ""

    @property
    def frames(self) -> list[Frame]:
        thread = crashed_thread(self.report)
        return thread["frames"] if thread else []

    @property
    def native_run(self) -> list[NativeFrame]:
        """The crashed thread's native frames inside its innermost Python frame."""
        return innermost_native_run(self.frames)

    @property
    def responsible(self) -> NativeFrame | None:
        return responsible_frame(self.frames, self.report)
