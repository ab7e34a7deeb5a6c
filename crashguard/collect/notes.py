"""What the program added, and what the caller of a live report passed."""

from __future__ import annotations

from typing import Any

from crashguard.report.blank import iso_time
from crashguard.report.types import Problem, ReportData
from crashguard.sources.record import Record

_DAMAGE: Problem = {"step": "notes", "reason": "a damaged one was left out"}


def add_notes(report: ReportData, record: Record) -> None:
    """The threads must be in the report. crashguard/runtime/notes.py writes the notes."""
    threads = {thread["ident"]: thread for thread in report["threads"]}
    breadcrumbs = []
    for note in map(_literal, record.notes):
        match note:
            case ("annotation", None, str(key), str(text)):
                report["annotations"][key] = text
            case ("annotation", int(ident), str(key), str(text)):
                if ident in threads:
                    threads[ident]["annotations"][key] = text
            case ("breadcrumb", int(number), float(time), str(text)) if 0 <= time < 1 << 34:
                breadcrumbs.append((number, time, text))
            case _:
                if _DAMAGE not in report["problems"]:
                    report["problems"].append(_DAMAGE.copy())
    report["breadcrumbs"] = [{"time": iso_time(time), "text": text} for _, time, text in sorted(breadcrumbs)]


def details_of(record: Record) -> dict[str, Any]:
    details = _literal(record.blob("details")) if record.blob("details") else None
    return details if isinstance(details, dict) else {}


def _literal(content: bytes) -> object:
    import ast

    try:
        return ast.literal_eval(content.decode())
    except (MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
        return None
