"""Read and write one report file."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection
from pathlib import Path

from crashguard.report.encoding import MAX_READ_BYTES, encode_report, parse_report
from crashguard.report.errors import InputError
from crashguard.report.types import ReportData


def read_report(path: Path, unchecked: Collection[str] = ()) -> ReportData:
    """Raises InputError for a file that is not a report. Keys in `unchecked` may hold anything."""
    with open(path, "rb") as file:
        content = file.read(MAX_READ_BYTES + 1)
    if len(content) > MAX_READ_BYTES:
        raise InputError(f"{path} is not a crashguard report: it is over {MAX_READ_BYTES // 10**6} MB")
    return parse_report(content, str(path), unchecked)


def write_report(report: ReportData, path: Path, mode: int = 0o666) -> None:
    """Make the report appear by rename, whole or not at all."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "w", encoding="ascii") as file:
            file.write(encode_report(report) + "\n")
        os.replace(draft, path)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)
