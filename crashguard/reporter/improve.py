"""Improve a stored report in place with debug files, finishing it first if it is a raw record."""

from __future__ import annotations

import contextlib
import copy
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from crashguard.report.errors import InputError
from crashguard.report.roles import native_frames
from crashguard.report.types import NativeFrame, ReportData
from crashguard.reporter.symbolize import Symbolizer
from crashguard.reporter.unfinished import finish_record, is_record
from crashguard.store.files import read_report, write_report


class Details(NamedTuple):
    names: int
    lines: int
    inlined_calls: int
    packages: int


class Lacking(NamedTuple):
    """A library whose frames still have no debug information."""

    path: str
    build_id: str | None
    frames: int
    nameless: int
    obstacle: str | None


class Improvement(NamedTuple):
    path: Path
    was_raw: bool
    gained: Details
    lacking: list[Lacking]


def improve(path: Path, debug_dirs: Sequence[Path], sysroot: Path | None, debuginfod: bool) -> Improvement:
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
    report["problems"] = original["problems"]  # What this machine lacks is no fact about the crash.
    if report != original:
        _replace(report, path)
    gained = Details(*(new - old for new, old in zip(_details(report), _details(original), strict=True)))
    return Improvement(path, was_raw, gained, list(_lacking(report, symbolizer)))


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


def _details(report: ReportData) -> Details:
    physical = [frame for frame in native_frames(report) if not frame["inlined"]]
    return Details(
        names=sum(frame["function"] is not None for frame in physical),
        lines=sum(frame["line"] is not None for frame in physical),
        inlined_calls=len(native_frames(report)) - len(physical),
        packages=sum(library["package"] is not None for library in report["libraries"]),
    )


def _lacking(report: ReportData, symbolizer: Symbolizer) -> Iterator[Lacking]:
    by_library: dict[str, list[NativeFrame]] = {}
    for frame in native_frames(report):
        # A file without a line means that the DWARF was read, and ties that code to no line.
        if frame["library"] and frame["offset"] and frame["file"] is None and not frame["inlined"]:
            by_library.setdefault(frame["library"], []).append(frame)
    build_ids = {library["path"]: library["build_id"] for library in report["libraries"]}
    for path, frames in by_library.items():
        nameless = sum(frame["function"] is None for frame in frames)
        yield Lacking(path, build_ids.get(path), len(frames), nameless, symbolizer.obstacle(path))
