"""What the commands share in finding and printing reports."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from crashguard.cli._arguments import Parser
from crashguard.render.terminal import wants_colour
from crashguard.report.errors import InputError
from crashguard.report.redaction import redacted
from crashguard.report.types import ReportData
from crashguard.reporter.stored import finish_records
from crashguard.store.files import read_report
from crashguard.store.folder import find


def chosen_report(options: argparse.Namespace) -> Path:
    """The file that `add_report`'s arguments name."""
    if options.report is None:
        finish_records(options.dir)
    return find(options.report, options.dir)


def open_chosen(options: argparse.Namespace) -> tuple[Path, ReportData]:
    path = chosen_report(options)
    if path.suffix == ".raw":
        raise InputError(f"{path} is an unfinished record; finish it with: crashguard symbolize {path}")
    return path, read_report(path)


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
