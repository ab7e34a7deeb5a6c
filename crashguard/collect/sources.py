"""The text of the lines that Python frames are at."""

from __future__ import annotations

import io
import os
import stat
import tokenize

from crashguard.collect.record import Record
from crashguard.collect.scene import Scene
from crashguard.facts import Facts
from crashguard.report.roles import all_stacks

MAX_FILE_BYTES = 8 << 20
MAX_LINE = 300


def collect(facts: Facts, scene: Scene) -> None:
    files: dict[str, list[str]] = {}
    for stack in all_stacks(facts.report):
        for frame in stack:
            if frame["kind"] == "python" and (name := frame["file"]) and (line := frame["line"]):
                if name not in files:
                    files[name] = _lines_of(name, scene.record) if scene.record else []
                if line <= len(files[name]):
                    frame["source"] = files[name][line - 1].strip()[:MAX_LINE] or None


def _lines_of(name: str, record: Record) -> list[str]:
    """Nothing for a file that may have been edited since it was compiled."""
    try:
        path = os.path.join(record.facts.get("cwd", "/"), name)
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_FILE_BYTES:
            return []
        if status.st_mtime > float(record.facts.get("first_use", 0)):
            return []
        with open(path, "rb") as file:
            encoding, _ = tokenize.detect_encoding(file.readline)
            file.seek(0)
            return io.TextIOWrapper(file, encoding, "replace").readlines()
    except (OSError, SyntaxError, ValueError):
        return []
