"""The text of the lines that native frames are at, and for Cython's C, the lines that it was made from."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from crashguard.binaries.roots import under
from crashguard.binaries.source import CorruptError, FileSource
from crashguard.collect.source_lines import MAX_LINE, Files
from crashguard.report.code import plain_name
from crashguard.report.types import NativeFrame
from crashguard.target.process import Target

if TYPE_CHECKING:
    from crashguard.symbols.dwarf import Place

MAX_FILE_BYTES = 32 << 20  # Cython's are large.
MAX_BYTES = 128 << 20  # For one report.
MAX_FOLDERS_UP = 3
MAX_LINES_BACK = 2000  # From a line of Cython's C to the comment that says what it is for.

_CYTHON_SOURCES = (".pyx", ".pxd", ".pxi", ".py")
_CYTHON_PLACE = rb'\s*/\* "(.+)":(\d{1,9})\s*$'
_CYTHON_ARROW = b"# <<<<<<<<<<<<<<"

Lines = list[bytes]


def collect(placed: list[tuple[NativeFrame, Place]], target: Target | None = None) -> None:
    files = _SourceFiles(target.root if target else "")
    for frame, place in placed:
        if not frame["file"] or not (line := frame["line"]) or "source" in frame:
            continue
        if place.built is None:  # Compiled by the process, from its own Python files.
            found = Files(target).named(frame["file"]) if target else []
            texts = [lines[line - 1] for lines, is_certain in found if is_certain and line <= len(lines)]
            _set_source(frame, texts[0] if texts else "")
            continue
        lines, original = files.lines_of(frame, place.built), frame.get("original")
        if original and frame["file"].endswith(_CYTHON_SOURCES):  # By `#line`.
            original["file"], original["line"] = frame["file"], line
        if line > len(lines):
            continue
        text = lines[line - 1]
        if original and not original["file"] and (marked := _cython_line(lines, line)):
            original["file"], original["line"], text = marked
        _set_source(frame, text.decode(errors="replace"))


def _set_source(frame: NativeFrame, text: str) -> None:
    frame["source"] = text.strip()[:MAX_LINE] or None


def _cython_line(lines: Lines, line: int) -> tuple[str, int, bytes] | None:
    """Before each statement's C stands a comment with its place, and its text marked by an arrow."""
    text = b""
    for each in reversed(lines[max(line - MAX_LINES_BACK, 0) : line]):
        if _CYTHON_ARROW in each:
            text = each.lstrip().removeprefix(b"*").partition(_CYTHON_ARROW)[0]
        elif b'/* "' in each and (place := re.match(_CYTHON_PLACE, each)):
            return place[1].decode(errors="replace"), int(place[2]), text
    return None


class _SourceFiles:
    def __init__(self, root: str) -> None:
        self._root, self._budget = root, MAX_BYTES
        self._read = cache(self._read_once)

    def lines_of(self, frame: NativeFrame, built: float) -> Lines:
        """None of a file that has changed since the build."""
        path, library = frame["file"] or "", frame["library"] or ""
        if os.path.isabs(path) and os.path.exists(under(self._root, path)):
            return self._read(path, built)[1]
        # The build's folder has moved, or a wheel has brought its sources. Installers keep no times.
        for beside in _beside(library, path):
            content, lines = self._read(beside, float("inf") if "-packages/" in beside else built)
            if lines and _last_word(frame).encode() in content:
                return lines
        return []

    def _read_once(self, path: str, built: float) -> tuple[bytes, Lines]:
        try:
            source = FileSource(under(self._root, path))
            if source.status.st_mtime > built or source.size > min(MAX_FILE_BYTES, self._budget):
                return b"", []
            self._budget -= source.size
            content = source.read(0, source.size)
        except (OSError, CorruptError):
            return b"", []
        return content, content.split(b"\n")


def _beside(library: str, path: str) -> Iterator[str]:
    """In the library's folder, under the last parts of the path."""
    parts = path.split("/")
    for count in range(min(MAX_FOLDERS_UP, len(parts)), 0, -1) if os.path.isabs(library) else ():
        yield os.path.join(os.path.dirname(library), *parts[-count:])


def _last_word(frame: NativeFrame) -> str:
    """Of the function's name. A file that lacks it is only a namesake."""
    original = frame.get("original")
    name = original["function"] if original else plain_name(frame["function"] or "").partition("(")[0]
    return "" if "operator" in name or "<" in name else re.split(r"::|\.", name)[-1].strip("_")
