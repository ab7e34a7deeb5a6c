"""`crashguard attach` and `crashguard core`: report on a process that crashguard is not in."""

import argparse
import json
import os
import sys
from pathlib import Path

from crashguard.cli._arguments import Parser
from crashguard.cli._views import add_view_options, print_view, store, store_and_print
from crashguard.render.terminal import note
from crashguard.report.errors import InputError
from crashguard.report.types import ReportData

MAX_PID = 1 << 22  # The kernel's PID_MAX_LIMIT.


def attach(arguments: list[str]) -> int:
    parser = _parser("attach", "It runs no code in the process, and holds it only while it copies its state.")
    parser.add_argument("pid", type=int, metavar="PID")
    parser.add_argument(
        "--children", action="store_true", help="its descendants too, grouped by where they stand"
    )
    options = parser.parse_args(arguments)
    if not 0 < options.pid <= MAX_PID:
        raise InputError(f"there is no process {options.pid}")
    if options.children and options.format == "html":
        parser.error("a page holds one process; `crashguard show --format html` makes one of a stored report")
    from crashguard.reporter.outside import report_on_process, reports_on_tree

    if options.children:
        _print_tree(reports_on_tree(options.pid, ["attach", *arguments], note), options)
    else:
        store_and_print(report_on_process(options.pid, ["attach", *arguments]), options)
    return 0


def core(arguments: list[str]) -> int:
    parser = _parser(
        "core", "It may be packed with zstd, xz, lz4 or gzip. `coredumpctl info` names systemd's."
    )
    parser.add_argument("file", metavar="FILE", help="from the kernel or from gcore")
    parser.add_argument("--executable", metavar="PATH", help="the program, if it is not where it was")
    parser.add_argument("--sysroot", metavar="DIR", help="a copy of the files of the machine that it is from")
    options = parser.parse_args(arguments)
    if options.sysroot is not None and not os.path.isdir(options.sysroot):
        raise InputError(f"{options.sysroot} is not a folder")
    from crashguard.reporter.outside import report_on_core

    store_and_print(report_on_core(options.file, options.executable, options.sysroot), options)
    return 0


def _parser(command: str, epilog: str) -> Parser:
    if sys.platform != "linux":
        raise InputError(f"{command} needs Linux")
    parser = Parser(command, epilog)
    add_view_options(parser)
    parser.add_folder()
    return parser


def _print_tree(reports: list[ReportData], options: argparse.Namespace) -> None:
    """Every report is stored. One of each group is shown, or in JSON a list of them all."""
    from crashguard.render.processes import by_place, overview
    from crashguard.report.redaction import redacted

    paths: dict[str, Path | None] = {report["id"]: store(report, options.dir) for report in reports}
    is_shared = options.redact or options.format == "markdown"
    if options.format == "json":
        print(json.dumps([redacted(each) if is_shared else each for each in reports], indent=2))
        return
    groups = by_place(reports)
    lines = overview([[redacted(each) for each in group] for group in groups] if is_shared else groups)
    print(*(f"    {line}" if options.format == "markdown" else line for line in lines), sep="\n")
    for first, *_ in groups:
        print()
        print_view(first, paths[first["id"]], options)
