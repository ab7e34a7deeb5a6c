"""The reporter: make the report while the process stands still, store it and print it.

If this raises or runs out of time, the C half prints the bare frames and the raw record stays.
"""

from __future__ import annotations

import contextlib
import os
import select
import sys
import time
from pathlib import Path

from crashguard.collect.process_memory import ProcessMemory
from crashguard.collect.record import MAX_BYTES, Record, path_of
from crashguard.render.output import render_output
from crashguard.report.files import write_report
from crashguard.report.retention import enforce_cap
from crashguard.report.types import ReportData
from crashguard.reporter.pipeline import build_report
from crashguard.reporter.steps import OutOfTime, time_limit

SHARE_FOR_BUILDING = 0.75  # Of the time that is left. The rest is for storing and printing.
LONGEST_WRITE = 2.0  # Seconds, for a pipe that nobody reads or a server that does not answer.


def main(
    record_descriptor: str, memory_descriptor: str, output: str, deadline_ns: str, raw_path: str
) -> None:
    deadline, raw = int(deadline_ns) / 1e9, Path(raw_path)
    descriptor = int(record_descriptor)
    record = Record(os.pread(descriptor, min(os.fstat(descriptor).st_size, MAX_BYTES), 0))
    sys.path += _installed_folders(record)
    memory = ProcessMemory(int(memory_descriptor)) if int(memory_descriptor) else None
    if memory is None:
        record.problems.append(
            ("locals", "the process's memory cannot be opened, as after it changes its user")
        )
    now = time.monotonic()
    report = build_report(record, memory=memory, deadline=now + (deadline - now) * SHARE_FOR_BUILDING)
    path = _store(report, raw, record.facts.get("private") == "1", deadline)
    if int(output):
        _print(render_output(report, path, record.facts.get("output"), int(output)), int(output), deadline)
    if path:
        with contextlib.suppress(OSError, OutOfTime), _limited(deadline):
            enforce_cap(path.parent, path)


def _installed_folders(record: Record) -> list[str]:
    """The program's sys.path, less the folders whose modules are the user's own."""
    start = record.facts.get("cwd", "/")
    script = os.path.realpath(os.path.join(start, record.facts.get("script") or "-"))
    own = {start, path_of(record.blob("cwd")), os.path.dirname(script)}
    is_usable = (
        (entry, os.path.isabs(entry) and (entry not in own or entry.endswith("-packages")))
        for entry in record.search_path
    )
    # Installed packages first, as a folder on PYTHONPATH may hold a module with one of their names.
    return sorted((entry for entry, usable in is_usable if usable), key=lambda e: not e.endswith("-packages"))


def _limited(deadline: float) -> contextlib.AbstractContextManager[None]:
    return time_limit(min(LONGEST_WRITE, (deadline - time.monotonic()) / 2))


def _store(report: ReportData, raw: Path, is_private: bool, deadline: float) -> Path | None:
    path = raw.with_suffix(".json")
    try:
        with time_limit((deadline - time.monotonic()) * 0.7):
            path.parent.mkdir(0o700 if is_private else 0o777, parents=True, exist_ok=True)
            write_report(report, path, 0o600 if is_private else 0o666)
            raw.unlink(missing_ok=True)
        return path
    except (OSError, OutOfTime) as error:
        reason = error.strerror if isinstance(error, OSError) else "it does not answer"
        report["problems"].append({"step": "store", "reason": f"{path.parent}: {reason}"})
        if isinstance(error, OSError):
            with contextlib.suppress(OSError):
                if not raw.stat().st_size:
                    raw.unlink()
        return None


def _print(text: str, output: int, deadline: float) -> None:
    """Gives up on a reader that has stopped, but not on one that is slow."""
    left = memoryview(text.encode(errors="backslashreplace"))
    with contextlib.suppress(OSError, OutOfTime):
        while left:
            with _limited(deadline):
                try:
                    left = left[os.write(output, left) :]
                except BlockingIOError:
                    select.select([], [output], [])
