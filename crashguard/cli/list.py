"""`crashguard list`: list the reports, or count them by fingerprint."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TypedDict

from crashguard.cli._arguments import Parser
from crashguard.cli._reports import note, readable_reports
from crashguard.render.details import when
from crashguard.render.terminal import printable
from crashguard.report.types import ReportData

# The bulk of a report. Nothing here reads it, so its shape goes unchecked.
_UNREAD = ("threads", "libraries", "memory_map", "process", "python", "system", "environment", "breadcrumbs")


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


def main(arguments: list[str]) -> int:
    parser = Parser("list")
    parser.add_argument("--group", action="store_true", help="one entry a fingerprint, the commonest first")
    parser.add_argument("--format", choices=("text", "json"), default="text", help="default: text")
    parser.add_folder()
    options = parser.parse_args(arguments)
    found = [(r["time"], r["id"], _crash(path, r)) for path, r in readable_reports(options.dir, _UNREAD)]
    found.sort(key=lambda item: _order(item[0]))  # A copied report may have any name and file time.
    if options.group:
        groups = _groups([(time, crash) for time, _, crash in found])
        print(json.dumps(groups, indent=2) if options.format == "json" else _group_table(groups), end="")
    else:
        entries = [Entry(id=id, time=time, **crash) for time, id, crash in found]
        print(json.dumps(entries, indent=2) if options.format == "json" else _entry_table(entries), end="")
    if options.format == "json":
        print()
    elif not found:
        note(f"there are no reports in {options.dir}")
    return 0


def _crash(path: Path, report: ReportData) -> _Crash:
    finding = report["findings"][0] if report["findings"] else None
    is_cause = finding is not None and finding["confidence"] != "low"
    return {
        "fingerprint": report["fingerprint"],
        "signature": report["signature"],
        "kind": report["kind"],
        "signal": report["signal"]["name"] if report["signal"] else None,
        "finding": finding["id"] if finding and is_cause else None,
        "cause": finding["summary"] if finding and is_cause else None,
        "path": str(path),
    }


def _groups(oldest_first: list[tuple[str | None, _Crash]]) -> list[Group]:
    groups: dict[str, Group] = {}
    for time, crash in oldest_first:
        earlier = groups.get(crash["fingerprint"])
        count, first = (earlier["count"], earlier["first_seen"]) if earlier else (0, None)
        groups[crash["fingerprint"]] = Group(
            count=count + 1, first_seen=first or time, last_seen=time, **crash
        )
    return sorted(
        groups.values(), key=lambda group: (group["count"], _order(group["last_seen"])), reverse=True
    )


def _entry_table(entries: list[Entry]) -> str:
    rows = [[Path(e["path"]).stem, _when(e["time"]), e["finding"] or "-", e["signature"]] for e in entries]
    return "".join(f"{line}\n" for line in _aligned(["REPORT", "TIME (UTC)", "CAUSE", "SIGNATURE"], rows))


def _group_table(groups: list[Group]) -> str:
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
    return "".join(f"{line}\n" for line in lines)


def _aligned(header: list[str], rows: list[list[str]]) -> list[str]:
    cells = [[printable(cell) for cell in row] for row in [header, *rows]] if rows else []
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def _when(time: str | None) -> str:
    return (when(time) or "-").removesuffix(" UTC")


def _order(time: str | None) -> str:
    """Without its Z, a whole second sorts before its fractions. An unknown time comes first."""
    return time[:-1] if time and time.endswith("Z") else ""
