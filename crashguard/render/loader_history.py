"""The history of loads that `crashguard run --trace-loader` adds to a report."""

from __future__ import annotations

from os.path import basename

from crashguard.render.terminal import printable
from crashguard.report.types import LoaderEvent, ReportData

_OUTCOMES = {
    "already-loaded": "had",
    "failed": "FAILED",
    "undone": "UNDONE",
}


def history_lines(report: ReportData) -> list[str]:
    """One line for each load, oldest first, and under a failed one each path that was tried."""
    return [printable(line) for event in report.get("loader_history", []) for line in _event_lines(event)]


def _event_lines(event: LoaderEvent) -> list[str]:
    outcome = _OUTCOMES.get(event["outcome"], event["outcome"])
    path = event["path"]
    what = path if path and basename(path) == basename(event["name"]) else event["name"]
    found = f" as {path}" if path and what != path else ""
    requester = f", for {basename(event['requester'])}" if event["requester"] else ""
    lines = [f"{event['time'][11:23]}  {outcome:<8}  {what}{found}{requester}"]
    if event["outcome"] == "failed":
        lines += [f"{'':24}tried {path}" for path in event["tried"]]
    return lines
