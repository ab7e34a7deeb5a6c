"""From a raw record to a finished report."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from crashguard.collect import address_space, process
from crashguard.collect.environment import parse_variables
from crashguard.collect.notes import add_notes, details_of
from crashguard.collect.signals import describe_signal
from crashguard.facts import Facts
from crashguard.report.blank import blank_report, iso_time, report_id
from crashguard.report.fingerprint import identify
from crashguard.report.lost import lacks, lose
from crashguard.report.secrets import scrub_report
from crashguard.report.size import fit
from crashguard.report.types import Evidence, Kind, ReportData
from crashguard.reporter.steps import Steps
from crashguard.reporter.threads import add_threads
from crashguard.sources.record import Record
from crashguard.target.memory import ProcessMemory
from crashguard.target.process import DlError, Target

if TYPE_CHECKING:
    from crashguard.reporter.symbolize import Symbolizer

_KINDS: dict[int, Kind] = {0: "crash", 1: "loader-error", 2: "snapshot", 3: "hang"}
_ACCESSES: dict[int, Literal["read", "write", "execute"]] = {1: "read", 2: "write", 3: "execute"}

# Modules of crashguard.collect with a `collect(facts, target)`. They run once the frames have names.
_COLLECTORS = {
    "message": "message",
    "guarded heap": "guard",
    "source lines": "source_lines",
    "thread names": "thread_names",
    "fault": "fault",
    "loader": "loader",
    "locals": "locals",
}
# What causes and fingerprints lack if a step does not finish. `_Symbols` accounts for names.
_GIVEN_BY_STEP: dict[str, tuple[Evidence, ...]] = {
    "libraries": ("libraries", "memory-map"),
    "interpreter": ("python-frames",),
    "threads": ("native-frames", "python-frames", "other-threads"),
    "process": ("process",),
    "system": ("process",),
    "message": ("message",),
    "guarded heap": ("guard",),
    "source lines": ("source",),
    "fault": ("fault",),
    "loader": ("loader",),
    "diagnosis": ("diagnosis",),
}


def build_report(
    record: Record,
    *,
    memory: ProcessMemory | None = None,
    deadline: float | None = None,
    debug_dirs: Sequence[Path] = (),
    sysroot: Path | None = None,
    debuginfod: bool = False,
) -> ReportData:
    """`memory` is the stopped process's. Past `deadline`, only what every report needs is done."""
    facts = _begin(record)
    report = facts.report
    target = Target(record, memory=memory, search_path=record.search_path, details=details_of(record))
    steps = _EvidenceSteps(report, deadline)
    for name, work in (
        ("libraries", partial(_add_address_space, facts, record, target)),
        ("interpreter", partial(process.describe_python, report, record, target)),
        ("threads", partial(add_threads, facts, record, target)),
        ("notes", partial(add_notes, report, record)),
    ):
        steps.run(name, work, is_optional=False)
    steps.run("process", partial(process.describe_process, report, record, target))
    steps.run("system", partial(process.describe_its_system, report, record, target))
    symbols = _Symbols(report, memory, deadline, debug_dirs, sysroot, debuginfod)
    steps.run("symbols", symbols.add_names)
    symbols.note_lost_names()
    for name, module in _COLLECTORS.items():
        steps.run(name, partial(_collect, module, facts, target))
    steps.run("packages", symbols.add_packages)
    steps.run("lines", symbols.add_lines)
    steps.run("diagnosis", partial(_diagnose, facts))
    if any("stacks" in finding for finding in report["findings"]):
        steps.run("symbols", symbols.add_names)
        steps.run("lines", symbols.add_lines)
        steps.run("source lines", partial(_collect, "source_lines", facts, target))
    steps.run("fingerprint", symbols.identify, is_optional=False)
    scrub_report(report)
    fit(report)
    return report


class _EvidenceSteps(Steps):
    def run(self, name: str, work: Callable[[], object], is_optional: bool = True) -> None:
        results: list[object] = []
        super().run(name, lambda: results.append(work()), is_optional)
        if not results:
            lose(self._report, *_GIVEN_BY_STEP.get(name, ()))


def _begin(record: Record) -> Facts:
    incident = record.incident
    report = blank_report(_KINDS.get(incident.kind, "crash"))
    report["id"], report["time"] = report_id(record.id), iso_time(incident.real_time / 1e9)
    report["process"]["pid"] = incident.pid
    report["problems"] = [{"step": step, "reason": reason} for step, reason in record.problems]
    lose(report, *record.lost)
    facts = Facts(report, errno=incident.errno, instruction=record.blob("instruction"))
    if record.signal:
        report["signal"], facts.access = describe_signal(record.signal), _ACCESSES.get(record.signal.access)
    if (stack := record.native_stacks.get(incident.thread)) and stack.frames:
        facts.program_counter, facts.stack_pointer = stack.frames[0][:2]
    return facts


def _add_address_space(facts: Facts, record: Record, target: Target) -> None:
    target.variables = parse_variables(record.blob("variables"))
    target.dlerror = DlError(*record.dlerror) if record.dlerror else None
    facts.maps = address_space.memory_map(record)
    target.modules = address_space.modules(record, facts.maps)
    facts.report["libraries"] = [address_space.library(module) for module in target.modules]
    addresses = facts.fault_address, facts.stack_pointer, facts.program_counter
    if not lacks(facts.report, "memory-map"):  # A part of a map shows gaps where there are none.
        facts.report["memory_map"] = address_space.mappings(facts.maps, addresses)


def _collect(module: str, facts: Facts, target: Target) -> None:
    importlib.import_module(f"crashguard.collect.{module}").collect(facts, target)


def _diagnose(facts: Facts) -> None:
    from crashguard.diagnosis import diagnose

    diagnose(facts)


class _Symbols:
    """The symbolizer, imported inside a step: it needs packages that may be missing or slow to load."""

    def __init__(
        self,
        report: ReportData,
        memory: ProcessMemory | None,
        deadline: float | None,
        debug_dirs: Sequence[Path],
        sysroot: Path | None,
        debuginfod: bool,
    ) -> None:
        self._report, self._memory, self._deadline = report, memory, deadline
        self._debug_dirs, self._sysroot, self._debuginfod = debug_dirs, sysroot, debuginfod
        self._symbolizer: Symbolizer | None = None

    def add_names(self) -> None:
        from crashguard.reporter.symbolize import Symbolizer

        self._symbolizer = self._symbolizer or Symbolizer(
            self._report,
            debug_dirs=self._debug_dirs,
            sysroot=self._sysroot,
            debuginfod=self._debuginfod,
            memory=self._memory,
            deadline=self._deadline,
        )
        self._symbolizer.name_frames()

    def note_lost_names(self) -> None:
        for thread in self._report["threads"]:
            if not (self._symbolizer and self._symbolizer.has_named(thread["frames"])):
                lose(self._report, "names" if thread["crashed"] else "other-threads")

    def add_packages(self) -> None:
        if self._symbolizer:
            self._symbolizer.describe_libraries()

    def add_lines(self) -> None:
        if self._symbolizer:
            self._symbolizer.locate_frames()

    def identify(self) -> None:
        identify(self._report, self._symbolizer.own_name if self._symbolizer else None)
