"""What collectors may look at beside the report."""

from typing import Any, NamedTuple

from crashguard.facts.memory import Module
from crashguard.report.types import PythonFrame, Thread
from crashguard.sources.record import Record
from crashguard.target.memory import ProcessMemory


class DlError(NamedTuple):
    """The crashed thread's last failed `dlopen` or `dlsym`, unless a later call erased it."""

    errno: int
    object_name: str
    text: str  # The whole message if `dlerror` has returned it, else the part after the object's name.


class LiveFrame(NamedTuple):
    """A Python frame of the report, and where the interpreter keeps it."""

    frame: PythonFrame
    thread: Thread
    address: int
    code: int


class Target:
    def __init__(
        self,
        record: Record | None = None,
        memory: ProcessMemory | None = None,
        search_path: list[str] | None = None,
        details: dict[str, Any] | None = None,
        variables: dict[str, str] | None = None,
    ) -> None:
        self.record = record
        # The crashed thread's come first, and each thread's innermost first.
        self.python_frames: list[LiveFrame] = []
        self.modules: list[Module] = []  # In load order.
        self.memory = memory  # None when a raw record is finished after the process has gone.
        self.dlerror: DlError | None = None
        self.search_path = search_path or []  # sys.path when crashguard was installed.
        self.details = details or {}  # What the caller of a live report passed.
        # All variables that the record holds. The report's `environment` is a scrubbed part of them.
        self.variables = variables or {}
