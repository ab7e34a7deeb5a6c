"""Read and write one report file."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Collection
from pathlib import Path
from typing import cast

from crashguard.report.errors import InputError
from crashguard.report.types import SCHEMA_VERSION, ReportData

MAX_READ_BYTES = 32_000_000  # We write at most 1 MB; this leaves room for a reformatted copy.


def read_report(path: Path, unchecked: Collection[str] = ()) -> ReportData:
    """Raises InputError for a file that is not a report. Keys in `unchecked` may hold anything."""
    with open(path, "rb") as file:
        content = file.read(MAX_READ_BYTES + 1)
    if len(content) > MAX_READ_BYTES:
        raise InputError(f"{path} is not a crashguard report: it is over {MAX_READ_BYTES // 10**6} MB")
    return parse_report(content, str(path), unchecked)


def parse_report(content: bytes | str, name: str, unchecked: Collection[str] = ()) -> ReportData:
    """The report's times come back in UTC."""
    from crashguard.report.json_limits import exceeded_limit
    from crashguard.report.shape import first_flaw
    from crashguard.report.times import convert_times

    hint = "For a report inside a log or other text, use: crashguard explain"
    try:
        text = content if isinstance(content, str) else content.decode(json.detect_encoding(content))
        limit = exceeded_limit(text)
        data = None if limit else json.loads(text)
    except ValueError as error:
        raise InputError(f"{name} is not a crashguard report: it is not JSON ({error}). {hint}") from None
    if limit:
        advice = "" if text.lstrip().startswith("{") else f". {hint}"
        raise InputError(f"{name} is not a crashguard report: {limit}{advice}")
    if not isinstance(data, dict) or "schema_version" not in data:
        raise InputError(f"{name} is not a crashguard report: it has no schema_version")
    if data["schema_version"] != SCHEMA_VERSION:
        raise InputError(
            f"{name} is a version {data['schema_version']!r:.40} report, "
            f"and this crashguard reads version {SCHEMA_VERSION}: upgrade crashguard"
        )
    if flaw := first_flaw(data, unchecked):
        raise InputError(f"{name} is a damaged report: {flaw}")
    report = cast(ReportData, data)
    convert_times(report, unchecked)
    return report


def encode_report(report: ReportData) -> str:
    """One line of ASCII, so that it survives any log and any terminal."""
    return json.dumps(report, separators=(",", ":"))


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
