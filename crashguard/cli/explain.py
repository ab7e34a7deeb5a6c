"""`crashguard explain`: make a report from a pasted log."""

import argparse
import contextlib
import sys
import time
from collections.abc import Callable
from pathlib import Path

from crashguard.cli._arguments import Parser
from crashguard.cli.reports import add_view_options, print_view
from crashguard.facts import Facts
from crashguard.render.terminal import note
from crashguard.report.blank import iso_time
from crashguard.report.encoding import encode_report
from crashguard.report.types import ReportData
from crashguard.reporter.finish import finish
from crashguard.sources.log import Reading, read_log
from crashguard.store.folder import save
from crashguard.store.retention import enforce_cap

MAX_STORED_BYTES = 1_000_000

View = Callable[[ReportData, Path | None, argparse.Namespace], None]


def main(arguments: list[str]) -> int:
    parser = Parser(
        "explain",
        epilog="It reads crashguard's JSON line, glibc and gdb backtraces, faulthandler dumps, "
        "abort messages and loader errors. The report is stored, so `crashguard issue` works next.",
    )
    parser.add_argument("log", nargs="?", default="-", metavar="LOG", help="default: standard input")
    add_view_options(parser)
    parser.add_folder()
    options = parser.parse_args(arguments)
    reading = _read(options.log)
    finish(reading.facts or Facts(reading.report), was_finished=reading.facts is None)
    if reading.complaint:
        note(reading.complaint)
    if reading.failures > 1:
        note(f"the log holds {reading.failures:,} failures; this is the one on line {reading.line:,}")
    store_and_print(reading.report, options)
    return 0


def store_and_print(report: ReportData, options: argparse.Namespace, show: View = print_view) -> None:
    path = _store(report, options.dir)
    show(report, path, options)
    if path:
        with contextlib.suppress(OSError):
            enforce_cap(options.dir, path)


def _read(log: str) -> Reading:
    if log == "-" and sys.stdin and sys.stdin.isatty():
        note("paste the log, then press Ctrl-D")
    with open(0 if log == "-" else log, "rb") as stream:
        return read_log(stream, "standard input" if log == "-" else log)


def _store(report: ReportData, folder: Path) -> Path | None:
    """Name the file by the present time, so that it is the newest even if the crash is an old one."""
    if len(encode_report(report)) >= MAX_STORED_BYTES:  # Keys that we do not know cannot be cut.
        note("the report is not stored, since it cannot be cut down to 1 MB")
        return None
    try:
        return save(report, folder, time=iso_time(time.time()))
    except OSError as error:
        note(f"the report could not be stored in {folder}: {error.strerror}")
        return None
