"""crashguard symbolize: finish a raw record, or improve a report with debug files."""

from __future__ import annotations

from pathlib import Path

from crashguard.cli._arguments import Parser
from crashguard.cli._reports import chosen_report
from crashguard.render.terminal import printable
from crashguard.report.errors import InputError
from crashguard.reporter.improve import improve


def main(arguments: list[str]) -> int:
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
    for line in improve(chosen_report(options), options.debug_dir, options.sysroot, options.debuginfod):
        print(printable(line))
    return 0
