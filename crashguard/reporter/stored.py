"""The folder's reports, once the raw records among them are finished."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator
from pathlib import Path

from crashguard.render.terminal import note
from crashguard.report.errors import InputError
from crashguard.report.types import ReportData
from crashguard.reporter.unfinished import finish_pending
from crashguard.store.files import read_report
from crashguard.store.folder import current_folder, is_claimed, stamp, stored

MAX_RECENT = 200


def finish_records(folder: Path) -> None:
    for complaint in finish_pending(folder):
        note(complaint)


def readable_reports(folder: Path, unchecked: Collection[str] = ()) -> Iterator[tuple[Path, ReportData]]:
    """Oldest first. A damaged file is named and passed over."""
    finish_records(folder)
    for path in stored(folder):
        try:
            yield path, read_report(path, unchecked)
        except FileNotFoundError:  # Another process pruned it.
            continue
        except (InputError, OSError) as error:
            note(f"passed over: {error}")


def recent_crashes(since: float) -> Iterator[tuple[Path, ReportData]]:
    """Those that nobody has claimed, newest first, for a process that outlives or replaces a dead one."""
    folder, earliest = current_folder(), stamp(since)
    with contextlib.suppress(OSError):
        finish_pending(folder)
        for path in reversed(stored(folder)[-MAX_RECENT:]):
            if path.name >= earliest and not is_claimed(path):
                with contextlib.suppress(InputError, OSError):
                    if (report := read_report(path))["kind"] in ("crash", "exit"):
                        yield path, report
