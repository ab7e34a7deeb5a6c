"""Source files, and whether each is certain to be as the process compiled it."""

import io
import os
import stat
import tokenize
from typing import NamedTuple

from crashguard.collect.system import read_text
from crashguard.sources.record import Record, path_of, text_of

MAX_FILE_BYTES = 8 << 20
MAX_FORKS = 32

_TICKS_PER_SECOND = 100
_PARENT, _FLAGS, _START_TIME = 1, 6, 19  # Among the fields of /proc/PID/stat that follow the name.
_FORKED_WITHOUT_EXEC = 0x40


class SourceFile(NamedTuple):
    lines: list[str]
    is_untouched: bool  # Since before the interpreter started.


class SourceFiles:
    def __init__(self, record: Record, is_running: bool) -> None:
        self._folders = dict.fromkeys([record.facts.get("cwd", "/"), path_of(record.blob("cwd")) or "/"])
        self._start = _interpreter_start(record, is_running)

    def named(self, name: str) -> list[SourceFile]:
        """A relative name may mean a file in any folder that the process has been in."""
        if os.path.isabs(name):
            return self._read(name, self._start)
        return [file for folder in self._folders for file in self._read(os.path.join(folder, name), 0)]

    def _read(self, path: str, untouched_since: float) -> list[SourceFile]:
        try:
            status = os.stat(path)
            if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_FILE_BYTES:
                return []
            with open(path, "rb") as file:
                encoding, _ = tokenize.detect_encoding(file.readline)
                file.seek(0)
                lines = io.TextIOWrapper(file, encoding, "replace").read().split("\n")
            return [SourceFile(lines, _last_change(path) < untouched_since)]
        except (OSError, SyntaxError, ValueError, LookupError):
            return []


def _last_change(path: str) -> float:
    """By ctime, which `cp -p` and `mv` cannot keep. A link on the way may have been pointed elsewhere."""
    changed = os.stat(path).st_ctime
    while (parent := os.path.dirname(path)) != path:
        if stat.S_ISLNK((status := os.lstat(path)).st_mode):
            changed = max(changed, status.st_ctime)
        path = parent
    return changed


def _interpreter_start(record: Record, is_running: bool) -> float:
    """A time before any source was compiled, or 0 if none is known that holds for this machine's files."""
    if not is_running and not record.was_made_here():
        return 0
    fields = _stat_fields(text_of(record.blob("ancestor's stat") or record.blob("stat")))
    for _ in range(MAX_FORKS):
        if not fields or not fields[_FLAGS] & _FORKED_WITHOUT_EXEC:
            break
        # It inherited its code. Any ancestor that ran a new program started before that was compiled.
        fields = _stat_fields(read_text(f"/proc/{fields[_PARENT]}/stat")) if is_running else []
    if not fields or fields[_FLAGS] & _FORKED_WITHOUT_EXEC:
        return 0
    boot = (record.incident.real_time - record.incident.time_since_boot) / 1e9
    # The kernel rounds down to a tick, and no interpreter reads source within its first.
    start = boot + (fields[_START_TIME] + 1) / _TICKS_PER_SECOND
    return min(start, float(record.facts.get("first_use", 0)))


def _stat_fields(text: str) -> list[int]:
    words = text.rpartition(") ")[2].split()
    return [int(word[:20]) if word.isdecimal() else 0 for word in words] if len(words) > _START_TIME else []
