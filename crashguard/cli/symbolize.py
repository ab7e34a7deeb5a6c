"""crashguard symbolize: finish a raw record, or improve a report with debug files."""

from __future__ import annotations

import argparse
import contextlib
import copy
import os
import stat
from collections import Counter
from pathlib import Path

from crashguard.cli._arguments import Parser, chosen_report
from crashguard.cli._reports import finish_records
from crashguard.render.terminal import printable
from crashguard.report import roles
from crashguard.report.errors import InputError
from crashguard.report.types import NativeFrame, ReportData
from crashguard.reporter.symbolize import Symbolizer
from crashguard.reporter.unfinished import finish_record, is_record
from crashguard.store.files import read_report, write_report

MAX_LISTED_LIBRARIES = 20


def main(arguments: list[str]) -> int:
    options = _parse(arguments)
    if options.report is None:
        finish_records(options.dir)
    path = chosen_report(options)
    if not stat.S_ISREG(path.stat().st_mode):
        raise InputError(f"{path} is not a regular file, so it cannot be improved in place")
    sources = {"debug_dirs": options.debug_dir, "sysroot": options.sysroot, "debuginfod": options.debuginfod}
    was_raw = is_record(path)
    if was_raw:
        path = finish_record(path, **sources)
    original = read_report(path)
    report = copy.deepcopy(original)
    symbolizer = Symbolizer(report, **sources)
    symbolizer.name_frames()
    symbolizer.locate_frames(everything=True)
    symbolizer.describe_libraries()
    report["problems"] = original["problems"]  # What this machine lacks is no fact about the crash.
    if report != original:
        _replace(report, path)
    print(printable(f"{path}: {'finished from its raw record' if was_raw else _gains(original, report)}."))
    _print_what_is_missing(report, symbolizer, options)
    return 0


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = Parser(
        "symbolize", "A file is used only if its build id is that of the library that was loaded."
    )
    parser.add_argument(
        "report", nargs="?", type=Path, metavar="RECORD_OR_REPORT", help="default: the newest report"
    )
    parser.add_folder()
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


def _replace(report: ReportData, path: Path) -> None:
    target = path.resolve()  # So that a link stays one.
    before = target.stat()
    try:
        write_report(report, target, 0o600)
    except OSError as error:
        raise InputError(
            f"{path} is unchanged, since its folder cannot be written: {error.strerror}"
        ) from None
    after = target.stat()
    if (after.st_uid, after.st_gid) != (before.st_uid, before.st_gid):  # As under sudo.
        with contextlib.suppress(PermissionError):
            os.chown(target, before.st_uid, before.st_gid)
    target.chmod(stat.S_IMODE(before.st_mode))


def _native_frames(report: ReportData) -> list[NativeFrame]:
    return [frame for stack in roles.all_stacks(report) for frame in stack if frame["kind"] == "native"]


def _details(report: ReportData) -> Counter[str]:
    counts = Counter({"package": sum(library["package"] is not None for library in report["libraries"])})
    for frame in _native_frames(report):
        if frame["inlined"]:
            counts["inlined call"] += 1
        else:
            counts["name"] += frame["function"] is not None
            counts["line"] += frame["line"] is not None
    return counts


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _gains(before: ReportData, after: ReportData) -> str:
    gained = _details(after) - _details(before)
    parts = [
        _counted(gained[noun], noun) for noun in ("name", "line", "inlined call", "package") if gained[noun]
    ]
    return f"added {', '.join(parts)}" if parts else "nothing to add"


def _print_what_is_missing(report: ReportData, symbolizer: Symbolizer, options: argparse.Namespace) -> None:
    lacking: dict[str, list[NativeFrame]] = {}
    for frame in _native_frames(report):
        # A file without a line means that the DWARF was read, and ties that code to no line.
        if frame["library"] and frame["offset"] and frame["file"] is None and not frame["inlined"]:
            lacking.setdefault(frame["library"], []).append(frame)
    if not lacking:
        return
    build_ids = {library["path"]: library["build_id"] for library in report["libraries"]}
    print("Still without debug information:")
    for path, frames in list(lacking.items())[:MAX_LISTED_LIBRARIES]:
        nameless = sum(frame["function"] is None for frame in frames)
        extent = _counted(len(frames), "frame") + (f", {nameless} without a name" if nameless else "")
        identity = f"build id {build_ids[path]}" if build_ids.get(path) else "no build id"
        print(printable(f"  {path} ({extent}; {identity})"))
        if obstacle := symbolizer.obstacle(path):
            print(printable(f"    {obstacle}"))
    if len(lacking) > MAX_LISTED_LIBRARIES:
        print(f"  and {len(lacking) - MAX_LISTED_LIBRARIES} more")
    if not options.debug_dir and not options.debuginfod:
        print("Give their debug files or unstripped builds with --debug-dir DIR, or try --debuginfod.")
