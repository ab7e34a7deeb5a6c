"""Keep the report folder from filling the disk, and delete nothing that is not crashguard's.

No lock is taken, since many machines may share the folder. All choose their victims in the same order, so
two that act at once delete the same files.
"""

import contextlib
import os
import re
import sys
import time
from pathlib import Path
from typing import NamedTuple

from crashguard.report.folder import OWN_NAME

MAX_FILES = 1_000
MAX_BYTES = 200_000_000
SLACK = 0.9  # Go this far under the cap, so that a crash loop seldom has to read the files.
DRAFT_SECONDS = 3_600  # A draft this old has lost its writer.

_FILE = re.compile(rf"{OWN_NAME.pattern}\.(?:json|raw)|\.{OWN_NAME.pattern}\.json\.[0-9a-f]{{8}}\.tmp")
_GENERATOR = re.compile(rb'"generator":\s*\{\s*"name":\s*"crashguard"')
_FINGERPRINT = re.compile(rb'"fingerprint":\s*"([^"]*)"')
_HEAD_BYTES, _REPORT_BYTES = 4_096, 4_000_000


class Stored(NamedTuple):
    stamp: str  # The time in its name, as 20261225T101500.
    modified: float
    name: str
    size: int


def enforce_cap(folder: Path, keep: Path) -> None:
    """Delete repeats, oldest first, and the first report of a fingerprint only if nothing else is left."""
    files = named_like_ours(folder)
    if len(files) <= MAX_FILES and sum(file.size for file in files) <= MAX_BYTES:
        return
    firsts: dict[str, Stored] = {}
    repeats = []
    for file in files:
        if (group := group_of(folder, file)) is not None and firsts.setdefault(group, file) is not file:
            repeats.append(file)
    count, size = len(firsts) + len(repeats), sum(file.size for file in (*firsts.values(), *repeats))
    for victims, share in ((repeats, SLACK), ([*firsts.values()], 1)):
        for file in victims:
            if count <= MAX_FILES * share and size <= MAX_BYTES * share:
                break
            with contextlib.suppress(OSError):  # Such as another user's, in a shared folder.
                if file.name != keep.name and remove(folder, file):
                    count, size = count - 1, size - file.size


def named_like_ours(folder: Path) -> list[Stored]:
    """Regular files with a name that crashguard would give, oldest first."""
    files = []
    with contextlib.suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            with contextlib.suppress(OSError):  # Another process removed it.
                if _FILE.fullmatch(entry.name) and entry.is_file(follow_symlinks=False):
                    status = entry.stat()
                    stamp = entry.name.lstrip(".")[:15]
                    files.append(Stored(stamp, status.st_mtime, entry.name, status.st_size))
    return sorted(files)


def group_of(folder: Path, file: Stored) -> str | None:
    """A report's fingerprint, or the suffix of an unfinished file. None if the content is not ours."""
    if not file.name.endswith(".json"):
        return file.name[-4:]
    try:
        with open(folder / file.name, "rb") as stream:
            text = stream.read(_HEAD_BYTES)
            if not (_GENERATOR.search(text) and _FINGERPRINT.search(text)):
                text += stream.read(_REPORT_BYTES)
    except OSError:
        return None
    if not _GENERATOR.search(text):
        return None
    found = _FINGERPRINT.search(text)
    return found[1].decode(errors="replace") if found else "cut off"


def remove(folder: Path, file: Stored) -> bool:
    """Say whether the file is gone. One that is still being written stays."""
    if file.name.endswith(".tmp") and time.time() - file.modified < DRAFT_SECONDS:
        return False
    with contextlib.suppress(FileNotFoundError):
        if file.name.endswith(".raw") and is_being_written(folder / file.name):
            return False
        os.unlink(folder / file.name)
    return True


def is_being_written(record: Path) -> bool:
    if sys.platform == "win32":
        return False
    import fcntl

    with open(record, "rb") as stream:
        try:
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:  # Any other error: the file system has no locks.
            return isinstance(error, BlockingIOError)
    return False
