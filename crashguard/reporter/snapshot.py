"""`crashguard.snapshot()` without the C half."""

from pathlib import Path

from crashguard.reporter.finish import finish
from crashguard.runtime import settings
from crashguard.sources.snapshot import facts_of_this_process
from crashguard.store.folder import save
from crashguard.store.retention import enforce_cap


def store_python_snapshot() -> Path:
    path = save(finish(facts_of_this_process()), Path(settings.current()["directory"]))
    enforce_cap(path.parent, path)
    return path
