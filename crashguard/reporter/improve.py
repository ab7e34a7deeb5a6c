"""Improve a stored report in place with debug files, finishing it first if it is a raw record."""

from __future__ import annotations

import contextlib
import copy
import os
import stat
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from crashguard.collect.native import source
from crashguard.facts import Facts
from crashguard.facts.symptoms import is_fault
from crashguard.report.errors import InputError
from crashguard.report.roles import all_stacks
from crashguard.report.secrets import scrub_source
from crashguard.report.types import NativeFrame, ReportData
from crashguard.report.words import counted
from crashguard.reporter.symbolize import Symbolizer
from crashguard.reporter.unfinished import finish_record, is_record
from crashguard.store.files import read_report, write_report
from crashguard.symbols import instructions

MAX_LISTED_LIBRARIES = 20


def improve(path: Path, debug_dirs: Sequence[Path], sysroot: Path | None, debuginfod: bool) -> Iterator[str]:
    """Yields lines on what was added, and on what is still missing."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise InputError(f"{path} is not a regular file, so it cannot be improved in place")
    if was_raw := is_record(path):
        path = finish_record(path, debug_dirs=debug_dirs, sysroot=sysroot, debuginfod=debuginfod)
    original = read_report(path)
    report = copy.deepcopy(original)
    symbolizer = Symbolizer(report, debug_dirs=debug_dirs, sysroot=sysroot, debuginfod=debuginfod)
    symbolizer.name_frames()
    symbolizer.locate_frames(everything=True)
    symbolizer.describe_libraries()
    source.collect(symbolizer.placed)
    scrub_source([frame for frame, _ in symbolizer.placed])
    _add_instruction(report, symbolizer)
    report["problems"] = original["problems"]  # What this machine lacks is no fact about the crash.
    if report != original:
        _replace(report, path)
    yield f"{path}: {'finished from its raw record' if was_raw else _gains(original, report)}."
    if missing := list(_what_is_missing(report, symbolizer)):
        yield from ("Still without debug information:", *missing)
        if not debug_dirs and not debuginfod:
            yield "Give their debug files or unstripped builds with --debug-dir DIR, or try --debuginfod."


def _add_instruction(report: ReportData, symbolizer: Symbolizer) -> None:
    """Not for 32-bit ARM, where a report does not say whether the code is Thumb."""
    facts = Facts(report)
    top = next((frame for frame in facts.frames[:1] if frame["kind"] == "native"), None)
    is_wanted = is_fault(facts, "SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL") and not report.get("instruction")
    if top and top["trust"] == "context" and is_wanted and facts.architecture in ("x86_64", "aarch64"):
        code, address = symbolizer.code_at(top, instructions.LONGEST), int(top["address"] or "0", 16)
        if text := code and instructions.disassembled(code, address, facts.architecture):
            report["instruction"] = text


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
    return [frame for stack in all_stacks(report) for frame in stack if frame["kind"] == "native"]


def _details(report: ReportData) -> Counter[str]:
    """How many the report has of each thing, by its noun."""
    frames = _native_frames(report)
    physical = [frame for frame in frames if not frame["inlined"]]
    return Counter(
        {
            "name": sum(frame["function"] is not None for frame in physical),
            "line": sum(frame["line"] is not None for frame in physical),
            "inlined call": len(frames) - len(physical),
            "source line": sum(bool(frame.get("source")) for frame in frames),
            "instruction": bool(report.get("instruction")),
            "package": sum(library["package"] is not None for library in report["libraries"]),
        }
    )


def _gains(before: ReportData, after: ReportData) -> str:
    parts = [counted(number, noun) for noun, number in (_details(after) - _details(before)).items()]
    return f"added {', '.join(parts)}" if parts else "nothing to add"


def _what_is_missing(report: ReportData, symbolizer: Symbolizer) -> Iterator[str]:
    by_library: dict[str, list[NativeFrame]] = {}
    for frame in _native_frames(report):
        # A file without a line means that the DWARF was read, and ties that code to no line.
        if frame["library"] and frame["offset"] and frame["file"] is None and not frame["inlined"]:
            by_library.setdefault(frame["library"], []).append(frame)
    build_ids = {library["path"]: library["build_id"] for library in report["libraries"]}
    for path, frames in list(by_library.items())[:MAX_LISTED_LIBRARIES]:
        nameless = sum(frame["function"] is None for frame in frames)
        extent = counted(len(frames), "frame") + (f", {nameless} without a name" if nameless else "")
        identity = f"build id {build_ids[path]}" if build_ids.get(path) else "no build id"
        yield f"  {path} ({extent}; {identity})"
        if obstacle := symbolizer.obstacle(path):
            yield f"    {obstacle}"
    if len(by_library) > MAX_LISTED_LIBRARIES:
        yield f"  and {len(by_library) - MAX_LISTED_LIBRARIES} more"
