"""`crashguard send`: send reports to Sentry, once each."""

from __future__ import annotations

import contextlib
import fcntl
import os
import platform
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import TextIO

from crashguard.cli._arguments import Parser
from crashguard.cli._reports import note, open_chosen, readable_reports
from crashguard.render.terminal import printable
from crashguard.report.errors import InputError
from crashguard.report.secrets import REMOVED
from crashguard.report.types import ReportData

LEDGER = ".sent"  # In the report folder: one line for each report that a server took.


def main(arguments: list[str]) -> int:
    parser = Parser("send", epilog="SENTRY_DSN names the server. What is sent is redacted.")
    parser.add_report()
    parser.add_argument("--all", action="store_true", help="every report in the folder that is not yet sent")
    options = parser.parse_args(arguments)
    if options.all and options.report:
        parser.error("--all takes no REPORT (name a folder with --dir)")
    if not (dsn := os.environ.get("SENTRY_DSN")):
        raise InputError(
            "SENTRY_DSN is not set; Sentry shows it in the project's settings, under Client Keys"
        )
    if not find_spec("sentry_sdk"):
        raise InputError("send needs sentry-sdk: pip install 'crashguard[sentry]'")
    reports = readable_reports(options.dir) if options.all else [open_chosen(options)]
    return _send(reports, dsn, options.dir, is_chosen=not options.all)


def _send(reports: Iterable[tuple[Path, ReportData]], dsn: str, folder: Path, is_chosen: bool) -> int:
    from crashguard.share.sentry import NotDelivered, Rejected, Server

    server = Server(dsn)
    status = delivered = skipped = 0
    with _ledger(folder) as ledger:
        sent = set(ledger)
        for path, report in reports:
            entry = f"{report['id']} {server.name}\n"
            if entry in sent:
                skipped += 1
                continue
            # A machine keeps its environment, but a backlog may span releases.
            is_local = report["origin"] == "process" and report["system"].get("host") == platform.node()
            release = _at_the_crash("SENTRY_RELEASE", report, ours_applies=is_chosen)
            environment = _at_the_crash("SENTRY_ENVIRONMENT", report, ours_applies=is_chosen or is_local)
            try:
                server.send(report, release, environment)
            except NotDelivered as failure:
                note(f"{path.name} was not sent: {failure}")
                status = 1
                if isinstance(failure, Rejected):
                    continue
                break
            print(entry, end="", file=ledger, flush=True)
            sent.add(entry)
            delivered += 1
            print(printable(f"Sent {path.name} to {server.name} as event {report['id'].replace('-', '')}"))
    if delivered and not server.takes_attachments:
        note(f"{server.name} limits attachments, so events went without their JSON report")
    if not (status or delivered):
        print(f"Nothing to send: {skipped} already sent to {server.name}." if skipped else "Nothing to send.")
    return status


def _at_the_crash(variable: str, report: ReportData, ours_applies: bool) -> str | None:
    """Unredacted, since Sentry matches it against the names that it knows."""
    if recorded := report["environment"].get(variable):
        return None if REMOVED in recorded else recorded
    return (os.environ.get(variable) or None) if ours_applies else None


@contextlib.contextmanager
def _ledger(folder: Path) -> Iterator[TextIO]:
    """Locked, so that two commands at once do not both send a report."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with open(folder / LEDGER, "a+", encoding="utf-8", errors="replace") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        yield file
