"""A report as JSON text."""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import cast

from crashguard.report.errors import InputError
from crashguard.report.types import SCHEMA_VERSION, ReportData

MAX_READ_BYTES = 32_000_000  # We write at most 1 MB; this leaves room for a reformatted copy.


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


def encode_report(report: object) -> str:
    """A report, or a part of one, as one line of ASCII, so that it survives any log and any terminal."""
    return json.dumps(report, separators=(",", ":"), check_circular=False)
