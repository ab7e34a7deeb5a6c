"""What the program added, and what the caller of a live report passed."""

from __future__ import annotations

from crashguard.report.blank import iso_time
from crashguard.report.types import Problem, ReportData
from crashguard.sources.record import Record
from crashguard.target.process import Target
from crashguard.target.threads import Place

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


def add_request(target: Target, record: Record) -> None:
    """crashguard/runtime/live.py writes it, and loader_errors.py gives most of its keys."""
    details, request = _literal(record.blob("details")) if record.blob("details") else None, target.request
    for entry in details.items() if isinstance(details, dict) else ():
        match entry:
            case ("message", str(text)):
                request.message = text
            case ("requested", str(name)):
                request.requested = name
            case ("caller", str(path)):
                request.caller = path
            case ("is_remote", bool(is_remote)):
                request.is_remote = is_remote
            case ("path", list(folders)):
                target.search_path = folders
            case ("traceback", list(places)):
                request.traceback = list(filter(None, map(_place, places)))


def _place(entry: object) -> Place | None:
    match entry:
        case (str(function), str() | None as qualname, str(file), int() | None as line):
            return Place(function, qualname, file, line if line and line > 0 else None)
    return None


def _literal(content: bytes) -> object:
    import ast

    try:
        return ast.literal_eval(content.decode())
    except (MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
        return None
