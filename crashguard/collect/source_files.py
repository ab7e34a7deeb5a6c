"""Source files, and whether each is certain to be as the process compiled it."""

import io
import os
import stat
from typing import NamedTuple

from crashguard.target.process import Target
from crashguard.target.procfs import PF_FORKNOEXEC, USER_HZ

MAX_FILE_BYTES = 8 << 20
MAX_FORKS = 32


class SourceFile(NamedTuple):
    lines: list[str]
    is_untouched: bool  # Since before the interpreter started.


class SourceFiles:
    def __init__(self, target: Target) -> None:
        self._folders, self._start = dict.fromkeys(target.folders), _interpreter_start(target)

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
                text = io.TextIOWrapper(file, _encoding(file), "replace").read().removeprefix("\ufeff")
            return [SourceFile(text.split("\n"), _last_change(path) < untouched_since)]
        except (OSError, SyntaxError, ValueError, LookupError):
            return []


def _encoding(file: io.BufferedReader) -> str:
    """PEP 263. Few files declare one, and `tokenize` is slow to import."""
    head = file.readline() + file.readline()
    file.seek(0)
    if b"coding" not in head:
        return "utf-8"
    import tokenize

    return tokenize.detect_encoding(io.BytesIO(head).readline)[0]


def _last_change(path: str) -> float:
    """By ctime, which `cp -p` and `mv` cannot keep. A link on the way may have been pointed elsewhere."""
    changed = os.stat(path).st_ctime
    while (parent := os.path.dirname(path)) != path:
        if stat.S_ISLNK((status := os.lstat(path)).st_mode):
            changed = max(changed, status.st_ctime)
        path = parent
    return changed


def _interpreter_start(target: Target) -> float:
    """A time before any source was compiled, or 0 if none is known that holds for this machine's files."""
    stat = target.first_stat if target.live or target.is_local else None
    for _ in range(MAX_FORKS):
        if stat and stat.flags & PF_FORKNOEXEC:
            # It inherited its code. Any ancestor that ran a new program started before that was compiled.
            stat = target.live.other(stat.parent).stat() if target.live else None
    if not stat or stat.flags & PF_FORKNOEXEC:
        return 0
    boot = (target.incident.real_time - target.incident.time_since_boot) / 1e9
    # The kernel rounds down to a tick, and no interpreter reads source within its first.
    return min(boot + (stat.start_ticks + 1) / USER_HZ, target.first_use)
