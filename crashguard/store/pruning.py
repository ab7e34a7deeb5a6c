"""Delete old reports on request."""

import time
from pathlib import Path
from typing import NamedTuple

from crashguard.store.folder import stamp
from crashguard.store.retention import Stored, group_of, is_stale_draft, named_like_ours, remove


class Pruned(NamedTuple):
    gone: list[Stored]
    stuck: list[tuple[Stored, OSError]]
    left: int


def prune(folder: Path, days: float | None, *, dry_run: bool) -> Pruned:
    """Delete stale drafts, and our files that are older than `days`, or with None all of them."""
    limit = None if days is None else stamp(max(time.time() - days * 86_400, 0))
    ours = [file for file in named_like_ours(folder) if group_of(folder, file) is not None]
    gone, stuck = [], []
    for file in ours:
        try:
            is_due = limit is None or file.stamp <= limit or is_stale_draft(file)
            if is_due and (dry_run or remove(folder, file)):
                gone.append(file)
        except OSError as error:
            stuck.append((file, error))
    return Pruned(gone, stuck, len(ours) - len(gone))
