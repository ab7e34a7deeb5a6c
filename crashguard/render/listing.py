"""Many reports as a table: one row each, or one for each fingerprint."""

from collections.abc import Iterable
from pathlib import Path
from typing import TypedDict

from crashguard.render.details import when
from crashguard.render.terminal import printable
from crashguard.report.code import cause_of
from crashguard.report.types import ReportData

# The bulk of a report. Nothing here reads it, so its shape goes unchecked.
UNREAD = ("threads", "libraries", "memory_map", "process", "python", "system", "environment", "breadcrumbs")


class _Crash(TypedDict):
    fingerprint: str
    signature: str
    kind: str
    signal: str | None
    finding: str | None
    cause: str | None
    path: str


class Entry(_Crash):
    id: str
    time: str | None


class Group(_Crash):
    """What is not a count or a time describes the newest report."""

    count: int
    first_seen: str | None
    last_seen: str | None


def entries(reports: Iterable[tuple[Path, ReportData]]) -> list[Entry]:
    return [Entry(id=id, time=time, **crash) for time, id, crash in _oldest_first(reports)]


def _oldest_first(reports: Iterable[tuple[Path, ReportData]]) -> list[tuple[str | None, str, _Crash]]:
    """By the time inside, since a copied report may have any name and file time."""
    found = ((report["time"], report["id"], _crash(path, report)) for path, report in reports)
    return sorted(found, key=lambda item: _order(item[0]))


def _crash(path: Path, report: ReportData) -> _Crash:
    cause = cause_of(report)
    return {
        "fingerprint": report["fingerprint"],
        "signature": report["signature"],
        "kind": report["kind"],
        "signal": report["signal"]["name"] if report["signal"] else None,
        "finding": cause["id"] if cause else None,
        "cause": cause["summary"] if cause else None,
        "path": str(path),
    }


def groups(reports: Iterable[tuple[Path, ReportData]]) -> list[Group]:
    """The commonest first."""
    found: dict[str, Group] = {}
    for time, _, crash in _oldest_first(reports):
        earlier = found.get(crash["fingerprint"])
        count, first = (earlier["count"], earlier["first_seen"]) if earlier else (0, None)
        found[crash["fingerprint"]] = Group(
            count=count + 1, first_seen=first or time, last_seen=time, **crash
        )
    return sorted(
        found.values(), key=lambda group: (group["count"], _order(group["last_seen"])), reverse=True
    )


def entry_table(entries: list[Entry]) -> list[str]:
    rows = [[Path(e["path"]).stem, _when(e["time"]), e["finding"] or "-", e["signature"]] for e in entries]
    return _aligned(["REPORT", "TIME (UTC)", "CAUSE", "SIGNATURE"], rows)


def group_table(groups: list[Group]) -> list[str]:
    header = ["COUNT", "FIRST SEEN (UTC)", "LAST SEEN", "FINGERPRINT", "NEWEST REPORT"]
    rows = [
        [
            f"{g['count']:5}",
            _when(g["first_seen"]),
            _when(g["last_seen"]),
            g["fingerprint"],
            Path(g["path"]).stem,
        ]
        for g in groups
    ]
    lines = _aligned(header, rows)
    for index, group in enumerate(groups, 1):
        details = (group["signature"], group["cause"] or "The cause is not known.")
        lines[index] += "".join(f"\n       {printable(detail)}" for detail in details)
    return lines


def _aligned(header: list[str], rows: list[list[str]]) -> list[str]:
    cells = [[printable(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def _when(time: str | None) -> str:
    return (when(time) or "-").removesuffix(" UTC")


def _order(time: str | None) -> str:
    """Without its Z, a whole second sorts before its fractions. An unknown time comes first."""
    return time[:-1] if time and time.endswith("Z") else ""
