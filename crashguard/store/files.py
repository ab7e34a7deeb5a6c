"""Read and write one report file."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection

from crashguard.report.encoding import MAX_READ_BYTES, encode_report, parse_report
from crashguard.report.errors import InputError
from crashguard.report.types import ReportData

StrPath = str | os.PathLike[str]  # What the reporter calls does without pathlib, which is slow to import.

# TIME-PID-ID. csrc/record/file.c names raw records in the same way.
NAME_PATTERN = r"\d{8}T\d{6}-\d+-[0-9a-f]{8}"


def read_report(path: StrPath, unchecked: Collection[str] = ()) -> ReportData:
    """Raises InputError for a file that is not a report. Keys in `unchecked` may hold anything."""
    with open(path, "rb") as file:
        content = file.read(MAX_READ_BYTES + 1)
    if len(content) > MAX_READ_BYTES:
        raise InputError(f"{path} is not a crashguard report: it is over {MAX_READ_BYTES // 10**6} MB")
    return parse_report(content, str(path), unchecked)


def write_report(report: ReportData, path: StrPath, mode: int = 0o666, draft_id: str | None = None) -> None:
    """Make the report appear by rename, whole or not at all."""
    folder, name = os.path.split(path)
    draft = os.path.join(folder, f".{name}.{draft_id or os.urandom(4).hex()}.tmp")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(f"{encode_report(report)}\n".encode())
        os.replace(draft, path)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)
