"""The types that diagnosis rules read."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from crashguard.facts.fault import DeadCallback, Fork, MappedFile, Sender, Smash, ThreadStack, Wait
from crashguard.facts.guard import GuardFacts
from crashguard.facts.loader import LoaderFacts
from crashguard.facts.memory import MemoryMap
from crashguard.report.roles import crashed_thread, innermost_native_run, responsible_frame
from crashguard.report.types import Frame, NativeFrame, ReportData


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
    system_call: int | None = None  # The one that a seccomp filter refused.
    sender: Sender | None = None
    mapped_file: MappedFile | None = None
    stack: ThreadStack | None = None
    smash: Smash | None = None
    exception_type: str | None = None
    freed_pointer: int | None = None  # What the allocator was freeing when it failed.
    allocated_with: str | None = None  # An allocation function that the crashed code had just called.
    dead_callback: DeadCallback | None = None
    is_attached: bool | None = None  # Whether the crashed thread may use the C API, with or without a GIL.
    waits: list[Wait] = field(default_factory=list)
    fork: Fork | None = None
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
    def registers(self) -> dict[str, int]:
        thread = crashed_thread(self.report)
        return {name: int(value, 16) for name, value in ((thread and thread["registers"]) or {}).items()}

    @property
    def architecture(self) -> str | None:
        return self.report["system"].get("architecture")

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
