"""Send each report to a server once, by a ledger in the report folder."""

from __future__ import annotations

import fcntl
import os
import platform
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from crashguard.report.secrets import REMOVED
from crashguard.report.types import ReportData
from crashguard.share.sentry import NotDelivered, Rejected, Server

LEDGER = ".sent"  # One line for each report that a server took.


class Outcome(NamedTuple):
    path: Path
    event_id: str
    was_sent_before: bool = False
    failure: NotDelivered | None = None


def send_once(
    reports: Iterable[tuple[Path, ReportData]], server: Server, folder: Path, *, is_chosen: bool
) -> Iterator[Outcome]:
    """Stops at a failure that the next report would meet too. `is_chosen`: the user picked the report."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with open(folder / LEDGER, "a+", encoding="utf-8", errors="replace") as ledger:
        fcntl.flock(ledger, fcntl.LOCK_EX)  # Else two commands at once would both send a report.
        ledger.seek(0)
        sent = set(ledger)
        for path, report in reports:
            entry, event_id = f"{report['id']} {server.name}\n", report["id"].replace("-", "")
            if entry in sent:
                yield Outcome(path, event_id, was_sent_before=True)
                continue
            # A machine keeps its environment, but a backlog may span releases.
            is_local = report["origin"] == "process" and report["system"].get("host") == platform.node()
            release = _at_the_crash("SENTRY_RELEASE", report, ours_applies=is_chosen)
            environment = _at_the_crash("SENTRY_ENVIRONMENT", report, ours_applies=is_chosen or is_local)
            try:
                server.send(report, release, environment)
            except NotDelivered as failure:
                yield Outcome(path, event_id, failure=failure)
                if not isinstance(failure, Rejected):
                    return
            else:
                print(entry, end="", file=ledger, flush=True)
                sent.add(entry)
                yield Outcome(path, event_id)


def _at_the_crash(variable: str, report: ReportData, ours_applies: bool) -> str | None:
    """Unredacted, since Sentry matches it against the names that it knows."""
    if recorded := report["environment"].get(variable):
        return None if REMOVED in recorded else recorded
    return (os.environ.get(variable) or None) if ours_applies else None
