"""Find a failure in a pasted log. The log is read once, and only the best failure so far is kept."""

import io
import re
from dataclasses import dataclass

from crashguard.facts import Facts
from crashguard.report.errors import InputError
from crashguard.report.types import ReportData
from crashguard.sources.log.assemble import facts_of
from crashguard.sources.log.backtrace import BacktraceReader
from crashguard.sources.log.faulthandler import FaulthandlerReader
from crashguard.sources.log.gdb import GdbReader
from crashguard.sources.log.incident import Incident, Timeline
from crashguard.sources.log.lines import Line, read_lines
from crashguard.sources.log.messages import MessageReader
from crashguard.sources.log.own_json import JsonReader

MAX_SOURCES = 64  # Interleaved processes that are followed at once.
MAX_TEXT = 4_000  # Of a longer line, the two ends are read.

# Every line that a reader wants holds one of these. Most of a log does not, and goes no further.
_HINT = re.compile(
    r"0x|#|File |rror|ERROR|\.so|\(\): |\*\*\*|orrupt|ailed|ault|bort|ignal|hread|most recent|terminat"
    r"|Timeout \(|runtime|OMP: |si_addr|xp |-p |-s |xs |Backtrace|alloc|invalid|virtual|nstruction|xception"
    r"|trap|system call|address|symbol|ASSERT|Qt library|^F\d{4}|: F |using NumPy 1"
)
_LOOKED_FOR = (
    "crashguard's JSON line, a glibc backtrace (lib.so(name+0x4c)[0x7f...]), "
    "a gdb backtrace (#0 0x... in name ()), a faulthandler dump (Fatal Python error), "
    "an abort message (free(): invalid pointer, a failed assertion) "
    "a loader error (cannot open shared object file, undefined symbol) "
    "or an error of mismatched builds (numpy.dtype size changed, _ARRAY_API not found)"
)


@dataclass
class Reading:
    report: ReportData
    facts: Facts | None  # None for crashguard's own report, which is already diagnosed.
    line: int
    failures: int  # In the whole log.
    complaint: str | None


def read_log(stream: io.BufferedReader, name: str) -> Reading:
    """Raises InputError if the text holds nothing to make a report from."""
    search = _Search()
    for line in read_lines(stream):
        search.read(line)
    return search.result(name)


class _Source:
    """The readers for one process's lines."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.json = JsonReader()
        self._gdb, self._messages = GdbReader(timeline), MessageReader(timeline)
        self._readers = (FaulthandlerReader(timeline), BacktraceReader(timeline), self._gdb, self._messages)

    def read(self, line: Line) -> None:
        text = line.text.strip()
        if not text:
            return
        self.timeline.line += 1
        if self._gdb.expects_more or self._messages.expects_more or _HINT.search(text):
            if len(text) > MAX_TEXT:
                text = f"{text[: MAX_TEXT // 2]}...{text[-MAX_TEXT // 2 :]}"
            self.timeline.log_line = line.number
            any(reader.read(text) for reader in self._readers)


class _Search:
    def __init__(self) -> None:
        self._sources: dict[str, _Source] = {}
        self._best = Incident()
        self._failures = 0
        self._own: Reading | None = None
        self._complaint: str | None = None

    def read(self, line: Line) -> None:
        source = self._sources.pop(line.source, None) or _Source(Timeline(self._consider))
        self._sources[line.source] = source  # The most recently heard is last.
        if len(self._sources) > MAX_SOURCES:
            self._close(self._sources.pop(next(iter(self._sources))))
        if not source.json.read(line.text, line.number):
            source.read(line)
        if report := source.json.report:
            source.json.report, report["origin"] = None, "log"
            self._own = Reading(report, None, line.number, self._own.failures + 1 if self._own else 1, None)

    def result(self, name: str) -> Reading:
        for source in self._sources.values():
            self._close(source)
        if self._own:
            self._own.complaint = self._complaint
            return self._own
        if self._best.weight:
            facts = facts_of(self._best)
            return Reading(facts.report, facts, self._best.log_line, self._failures, self._complaint)
        if self._complaint:
            raise InputError(f"{name}: {self._complaint}")
        if self._best.signal:
            raise InputError(
                f"{name} names {self._best.signal} on line {self._best.log_line}, but holds no stack "
                "or message. To get them, start the program with: crashguard run"
            )
        raise InputError(f"found no crash in {name}. explain looks for {_LOOKED_FOR}")

    def _close(self, source: _Source) -> None:
        source.timeline.finish()
        self._complaint = source.json.complaint or self._complaint

    def _consider(self, incident: Incident) -> None:
        self._failures += bool(incident.weight)
        if incident.weight or incident.signal:
            self._best = max(self._best, incident, key=lambda seen: (seen.weight, seen.log_line))
