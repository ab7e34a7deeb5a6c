"""How the commands print a report, and store a new one."""

import argparse
import contextlib
import json
import time
from collections.abc import Callable
from pathlib import Path

from crashguard.cli._arguments import Parser
from crashguard.render.terminal import note, wants_colour
from crashguard.report.blank import iso_time
from crashguard.report.encoding import encode_report
from crashguard.report.types import ReportData
from crashguard.store.folder import save
from crashguard.store.retention import enforce_cap

MAX_STORED_BYTES = 1_000_000

View = Callable[[ReportData, Path | None, argparse.Namespace], None]


def add_view_options(parser: Parser) -> None:
    parser.add_argument(
        "--format",
        choices=("text", "markdown", "html", "json"),
        default="text",
        help="default: text. markdown and html are always redacted",
    )
    parser.add_argument("--all", action="store_true", help="every frame and thread, with nothing folded")
    parser.add_argument(
        "--redact", action="store_true", help="remove private names and possible secrets, for sharing"
    )


def print_view(report: ReportData, path: Path | None, options: argparse.Namespace) -> None:
    if options.redact:
        from crashguard.report.redaction import redacted

        report, path = redacted(report), None
    if options.format == "json":
        view = json.dumps(report, indent=2)
    elif options.format == "html":
        from crashguard.render.html import render_page

        view = render_page(report, full=options.all)
    elif options.format == "markdown":
        from crashguard.render.markdown import render_markdown

        view = render_markdown(report, full=options.all)
    else:
        from crashguard.render.text import render_text

        view = render_text(report, full=options.all, colour=wants_colour(1), path=str(path) if path else None)
    print(view.rstrip("\n"))


def store_and_print(report: ReportData, options: argparse.Namespace, show: View = print_view) -> None:
    path = store(report, options.dir)
    show(report, path, options)
    if path:
        with contextlib.suppress(OSError):
            enforce_cap(options.dir, path)


def store(report: ReportData, folder: Path) -> Path | None:
    """Name the file by the present time, so that it is the newest even if the crash is an old one."""
    if len(encode_report(report)) >= MAX_STORED_BYTES:  # Keys that we do not know cannot be cut.
        note("the report is not stored, since it cannot be cut down to 1 MB")
        return None
    try:
        return save(report, folder, time=iso_time(time.time()))
    except OSError as error:
        note(f"the report could not be stored in {folder}: {error.strerror}")
        return None
