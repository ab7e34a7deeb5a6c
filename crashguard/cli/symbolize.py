"""crashguard symbolize: finish a raw record, or improve a report with debug files."""

from __future__ import annotations

import argparse
from pathlib import Path

from crashguard.cli._arguments import Parser
from crashguard.cli._reports import chosen_report
from crashguard.render.details import counted
from crashguard.render.terminal import printable
from crashguard.report.errors import InputError
from crashguard.reporter.improve import Lacking, improve

MAX_LISTED_LIBRARIES = 20


def main(arguments: list[str]) -> int:
    options = _parse(arguments)
    result = improve(chosen_report(options), options.debug_dir, options.sysroot, options.debuginfod)
    nouns = zip(result.gained, ("name", "line", "inlined call", "package"), strict=True)
    gains = ", ".join(counted(number, noun) for number, noun in nouns if number > 0)
    done = (
        "finished from its raw record" if result.was_raw else f"added {gains}" if gains else "nothing to add"
    )
    print(printable(f"{result.path}: {done}."))
    if result.lacking:
        _print_what_is_missing(result.lacking)
        if not options.debug_dir and not options.debuginfod:
            print("Give their debug files or unstripped builds with --debug-dir DIR, or try --debuginfod.")
    return 0


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = Parser(
        "symbolize", "A file is used only if its build id is that of the library that was loaded."
    )
    parser.add_report("RECORD_OR_REPORT", "default: the newest report")
    parser.add_argument(
        "--debug-dir",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="a debug file or unstripped library, or a folder with some under it; may be repeated",
    )
    parser.add_argument("--sysroot", type=Path, metavar="DIR", help="a copy of the crashed machine's files")
    parser.add_argument(
        "--debuginfod", action="store_true", help="fetch debug files from the servers in $DEBUGINFOD_URLS"
    )
    options = parser.parse_args(arguments)
    for folder in options.debug_dir:
        if not folder.exists():
            raise InputError(f"--debug-dir {folder} does not exist")
    if options.sysroot and not options.sysroot.is_dir():
        raise InputError(f"--sysroot {options.sysroot} is not a folder")
    return options


def _print_what_is_missing(libraries: list[Lacking]) -> None:
    print("Still without debug information:")
    for library in libraries[:MAX_LISTED_LIBRARIES]:
        nameless = f", {library.nameless} without a name" if library.nameless else ""
        identity = f"build id {library.build_id}" if library.build_id else "no build id"
        print(printable(f"  {library.path} ({counted(library.frames, 'frame')}{nameless}; {identity})"))
        if library.obstacle:
            print(printable(f"    {library.obstacle}"))
    if len(libraries) > MAX_LISTED_LIBRARIES:
        print(f"  and {len(libraries) - MAX_LISTED_LIBRARIES} more")
