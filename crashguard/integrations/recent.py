"""Find the report of a process that has died, for the one that outlives or replaces it."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from crashguard.report.errors import InputError
from crashguard.report.types import ReportData
from crashguard.runtime import settings
from crashguard.store.files import read_report
from crashguard.store.folder import stored

MAX_LOOKED_AT = 200
_CLAIMS = ".shown"


def report_folder() -> Path:
    return Path(settings.current()["directory"])


def recent_crashes(since: float, folder: Path | None = None) -> Iterator[tuple[Path, ReportData]]:
    """The crashes from that time on that nobody has claimed, newest first."""
    folder = folder or report_folder()
    earliest = time.strftime("%Y%m%dT%H%M%S", time.gmtime(since))
    with contextlib.suppress(OSError):
        if stored(folder, ".raw"):
            from crashguard.reporter.unfinished import finish_pending

            finish_pending(folder)
        for path in reversed(stored(folder)[-MAX_LOOKED_AT:]):
            if path.name >= earliest and not (folder / _CLAIMS / path.stem).exists():
                with contextlib.suppress(InputError, OSError):
                    if (report := read_report(path))["kind"] == "crash":
                        yield path, report


def claim(path: Path) -> bool:
    """Whether this process is the first to pass the report on. Where that cannot be noted, each is."""
    claims = path.parent / _CLAIMS
    try:
        claims.mkdir(exist_ok=True)
        (claims / path.stem).touch(exist_ok=False)
        for name in os.listdir(claims):
            if not path.with_stem(name).exists():
                (claims / name).unlink(missing_ok=True)
    except OSError as error:
        return not isinstance(error, FileExistsError)
    return True
