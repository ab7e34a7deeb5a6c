"""What a dying process, its shell or the kernel says: abort messages, loader errors and signals."""

import re
from collections import deque

from crashguard.facts import last_words
from crashguard.report.blank import blank_native_frame, python_frame
from crashguard.report.types import PythonFrame
from crashguard.runtime.loader_messages import parse_loader_error
from crashguard.runtime.mismatch_messages import parse_mismatch
from crashguard.sources.log.incident import INNER_FRAMES, SIGNAL_NAMES, SIGNAL_TEXT, Incident, Stack, Timeline

MAX_MESSAGE_LINES = 12
MAX_TRACEBACK_LINES = 60

_ABORT = re.compile(last_words.ANY)
_MORE = re.compile(r"what\(\): |OMP: Hint |terminate called |fatal runtime error: ")
_SHELL = re.compile(
    rf"(?:^|\d |: )({SIGNAL_TEXT})(?: +\(core dumped\)|$| {{2,}}\S)"
    r"|\d (segmentation fault|abort|bus error) +[(\w]"
)
_HANDLER = re.compile(
    rf"(?:^|Fatal Error: |Signal: )({SIGNAL_TEXT})(?:: \d+| \(\d+\))$|^Fatal Error: ({SIGNAL_TEXT})"
    r"|\*\*\* (SIG[A-Z]+) (?:\(@0x[0-9a-f]+\) )?received"
)
_FAILING_ADDRESS = re.compile(r"Failing at address: (0x[0-9a-f]{1,16}|\(nil\))")
_KERNEL = re.compile(
    r"\[(?P<pid>\d{1,9})\]: segfault at (?P<address>[0-9a-f]{1,16}) ip (?P<ip>[0-9a-f]{1,16}) "
    r"sp \w+ error \d+(?: in (?P<library>[^\s\[]+)\[)?"
)
_TRACEBACK_FRAME = re.compile(r'File "(.{0,999})", line (\d{1,9}), in (.+)')
_EXCEPTION = re.compile(r"\b\w{0,40}Error: ")
_ONLY_QUOTED = re.compile(r"Warning: |AssertionError")
_NUMPY_WARNING = "A module that was compiled using NumPy 1.x"  # Its next line has the version.
_ZSH_NAMES = {"segmentation fault": "SIGSEGV", "abort": "SIGABRT", "bus error": "SIGBUS"}


class MessageReader:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._traceback: deque[PythonFrame] = deque(maxlen=INNER_FRAMES)  # Outermost first.
        self._traceback_line = 0
        self._wants_source = False
        self._wants_panic_text = False
        self._wants_version = False
        self._failed_load_line = -MAX_TRACEBACK_LINES

    @property
    def expects_more(self) -> bool:
        return self._wants_source or self._wants_panic_text or self._wants_version

    def read(self, text: str) -> bool:
        wanted_panic_text, self._wants_panic_text = self._wants_panic_text, False
        wanted_version, self._wants_version = self._wants_version, False
        if wanted_version and text.startswith("NumPy "):
            self._timeline.incident().message.append(text.partition(" as it may")[0])
        elif wanted_panic_text:
            self._add_message(text, continues=True)
        elif more := _MORE.search(text):
            self._add_message(text[more.start() :], continues=True)
        elif abort := _ABORT.search(text):
            self._add_message(text[abort.start() :], continues=False)
            self._wants_panic_text = "panicked at" in abort[0] and text.endswith(":")
        else:
            return self._read_signal(text) or self._read_traceback(text)
        return True

    def _add_message(self, text: str, continues: bool) -> None:
        def is_over(seen: Incident) -> bool:
            far = self._timeline.line - seen.last_line > MAX_MESSAGE_LINES
            return bool(seen.ended or seen.kind or seen.has_stack or seen.signal or far or not continues)

        message = self._timeline.incident(is_over).message
        if len(message) < MAX_MESSAGE_LINES:
            message.append(text)

    def _read_signal(self, text: str) -> bool:
        if handler := _HANDLER.search(text):
            self._timeline.signal(handler[3] or SIGNAL_NAMES[handler[1] or handler[2]])
        elif shell := _SHELL.search(text):
            name = SIGNAL_NAMES[shell[1]] if shell[1] else _ZSH_NAMES[shell[2]]
            incident = self._timeline.incident(
                lambda seen: seen.ended or seen.kind == "loader-error" or (seen.message and name != "SIGABRT")
            )
            incident.signal = incident.signal or name  # A handler may abort after a fault.
            incident.ended = True
        elif address := _FAILING_ADDRESS.search(text):
            incident = self._timeline.incident()
            if incident.signal in ("SIGSEGV", "SIGBUS"):
                incident.fault_address = 0 if address[1] == "(nil)" else int(address[1], 16)
        elif kernel := _KERNEL.search(text):
            self._note_kernel_line(kernel)
        else:
            return False
        return True

    def _note_kernel_line(self, line: re.Match[str]) -> None:
        incident = self._timeline.signal("SIGSEGV")
        incident.pid, incident.fault_address = int(line["pid"]), int(line["address"], 16)
        frame = blank_native_frame()
        frame["address"], frame["library"] = hex(int(line["ip"], 16)), line["library"]
        frame["trust"] = "context"
        incident.native = Stack()
        incident.native.add(frame)

    def _read_traceback(self, text: str) -> bool:
        """A Python traceback matters only if a loader error ends it, or one of mismatched builds."""
        wanted_source, self._wants_source = self._wants_source, False
        if "Traceback (most recent call last)" in text:
            self._traceback.clear()
        elif frame := _TRACEBACK_FRAME.search(text):
            self._traceback.append(python_frame(frame[3], frame[1], int(frame[2])))
            self._traceback_line, self._wants_source = self._timeline.line, True
        elif parse_loader_error(text):
            self._failed_load_line = self._timeline.line
            self._note_loader_error(text)
        elif self._is_mismatch(text):
            self._note_loader_error(text, is_sequel=" failed to import" in text or "_API not found" in text)
            self._wants_version = _NUMPY_WARNING in text
        elif wanted_source and not _EXCEPTION.search(text):
            self._traceback[-1]["source"] = text
        else:
            return False
        return True

    def _is_mismatch(self, text: str) -> bool:
        """Not a warning, a line of source, or an `import_array` that failed for want of a working NumPy."""
        if "No module named 'numpy" in text:
            self._failed_load_line = self._timeline.line
        is_raised = (_EXCEPTION.search(text) or _NUMPY_WARNING in text) and not _ONLY_QUOTED.search(text)
        if not is_raised or not (error := parse_mismatch(text)) or error.kind == "any-error":
            return False
        return error.kind != "numpy" or self._timeline.line - self._failed_load_line > MAX_TRACEBACK_LINES

    def _note_loader_error(self, text: str, is_sequel: bool = False) -> None:
        """NumPy prints why `import_array` failed, and then raises an error that no longer says."""

        def is_over(seen: Incident) -> bool:
            earlier = parse_mismatch(seen.message[0]) if is_sequel and seen.kind and seen.message else None
            return not (earlier and earlier.provider == "numpy") or " failed to import" in seen.message[-1]

        exception = _EXCEPTION.search(text)
        incident = self._timeline.incident(is_over)
        incident.kind = "loader-error"
        del incident.message[MAX_MESSAGE_LINES - 1 :]
        incident.message.append(text[exception.start() if exception else 0 :])
        if self._traceback and self._timeline.line - self._traceback_line <= MAX_MESSAGE_LINES:
            incident.python = Stack()
            while self._traceback:
                incident.python.add(self._traceback.pop())
