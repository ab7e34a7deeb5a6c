"""What a log says about one failure, gathered line by line."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from crashguard.facts.memory import Region
from crashguard.report.types import Frame, Kind

INNER_FRAMES = 200
OUTER_FRAMES = 56
MAX_FRAMES = 4_000  # In all threads but the crashed one.
MAX_THREADS = 1_000
MAX_REGIONS = 2_000
MAX_GAP = 200  # Lines between two parts of one failure.


@dataclass
class Stack:
    """One thread's frames, innermost first. A very deep one keeps its two ends."""

    native_id: int | None = None
    ident: int | None = None
    name: str | None = None
    crashed: bool = False
    depth: int = 0
    _inner: list[Frame] = field(default_factory=list)
    _outer: deque[Frame] = field(default_factory=lambda: deque(maxlen=OUTER_FRAMES))

    def add(self, frame: Frame) -> None:
        (self._inner if self.depth < INNER_FRAMES else self._outer).append(frame)
        self.depth += 1

    @property
    def frames(self) -> list[Frame]:
        omitted = self.depth - len(self._inner) - len(self._outer)
        gap: list[Frame] = [{"kind": "gap", "omitted": omitted}] if omitted else []
        return [*self._inner, *gap, *self._outer]


@dataclass
class Incident:
    log_line: int = 0  # Where it starts, for the user.
    last_line: int = 0  # As its timeline counts.
    kind: Kind | None = None
    signal: str | None = None
    fault_address: int | None = None
    message: list[str] = field(default_factory=list)
    finalizing: bool | None = None
    pid: int | None = None
    native: Stack | None = None  # The crashed thread's.
    python: Stack | None = None  # The same thread's.
    others: list[Stack] = field(default_factory=list)
    lost_threads: int = 0
    regions: list[Region] = field(default_factory=list)
    code_ranges: list[Region] = field(default_factory=list)  # Libraries' code, but not their bases.
    ended: bool = False  # The shell said that the process died.

    @property
    def has_stack(self) -> bool:
        return bool(self.native or self.python or self.others)

    @property
    def weight(self) -> int:
        """How much it is worth a report. Programs often survive a failed load or a printed backtrace."""
        if self.kind == "loader-error":
            return 2 if self.python else 1
        if self.kind in ("snapshot", "hang"):
            return 3 if self.has_stack else 0
        if self.signal:
            return 5 if self.has_stack or self.message else 0
        return 4 if self.has_stack or self.message else 0

    def add_other(self, stack: Stack) -> None:
        kept = sum(min(other.depth, INNER_FRAMES + OUTER_FRAMES) for other in self.others)
        if kept < MAX_FRAMES and len(self.others) < MAX_THREADS:
            self.others.append(stack)
        else:
            self.lost_threads += 1


class Timeline:
    """One process's failures in order. Readers add to the current one, or say that another has begun."""

    def __init__(self, on_finish: Callable[[Incident], None]) -> None:
        self._on_finish = on_finish
        self._current = Incident()
        self.line = 0  # Counts this process's lines that are not blank.
        self.log_line = 0

    def incident(self, is_over: Callable[[Incident], object] = lambda _: False) -> Incident:
        """The failure that this line belongs to: a new one if the current one is over or far behind."""
        current = self._current
        if current.log_line and (self.line - current.last_line > MAX_GAP or is_over(current)):
            self.finish()
            current = self._current
        current.log_line = current.log_line or self.log_line
        current.last_line = self.line
        return current

    def finish(self) -> None:
        self._on_finish(self._current)
        self._current = Incident()

    def signal(self, name: str, *, follows_backtrace: bool = False) -> Incident:
        """A handler or debugger names the signal, and will print a stack next."""

        def is_over(incident: Incident) -> bool:
            expected = incident.signal or ("SIGABRT" if incident.message else name)
            has_stack = incident.python or incident.others or (incident.native and not follows_backtrace)
            return bool(incident.ended or incident.kind or expected != name or has_stack)

        incident = self.incident(is_over)
        incident.signal = name
        return incident


def is_past(incident: Incident) -> bool:
    """Whether a new stack cannot belong to this failure."""
    return incident.ended or incident.kind == "loader-error"


SIGNAL_NAMES = {
    "Segmentation fault": "SIGSEGV",
    "Aborted": "SIGABRT",
    "Bus error": "SIGBUS",
    "Illegal instruction": "SIGILL",
    "Floating point exception": "SIGFPE",
    "Floating-point exception": "SIGFPE",
    "Trace/breakpoint trap": "SIGTRAP",
    "Bad system call": "SIGSYS",
}
SIGNAL_TEXT = "|".join(SIGNAL_NAMES)
