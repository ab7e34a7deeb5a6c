"""Preload the guarded heap for `crashguard run --guard-heap`."""

import os

from crashguard import launch
from crashguard.report.errors import InputError
from crashguard.runtime import settings
from crashguard.runtime.guard_heap import FILE_NAME, ONLY_VARIABLE, VARIABLE

MAX_NAMES_BYTES = 2_000


def enable(env: dict[str, str], side: str, only: tuple[str, ...] = ()) -> None:
    """Change the environment of a program that is about to start."""
    if "san.so" in env.get("LD_PRELOAD", ""):
        raise InputError("--guard-heap cannot run beside the sanitizer in LD_PRELOAD: both replace malloc")
    if not launch.preload(env, FILE_NAME, first=True):
        raise InputError("--guard-heap needs crashguard's C half, which was not built for this system")
    env[VARIABLE] = side
    env.pop(ONLY_VARIABLE, None)
    if only:
        env[ONLY_VARIABLE] = "/".join(dict.fromkeys(each for name in only for each in _on_disk(name)))
        if len(os.fsencode(env[ONLY_VARIABLE])) > MAX_NAMES_BYTES:
            raise InputError(f"the names for --guard-only may take up {MAX_NAMES_BYTES:,} bytes")
    if settings.current()["output"] in ("json", "none"):
        make_quiet(env)


def _on_disk(name: str) -> list[str]:
    """A package may install folders of other names, as scikit-learn does."""
    from importlib import metadata

    if not (name := os.path.basename(name.rstrip("/"))):
        raise InputError("--guard-only takes the name of a package, a module or a library")
    try:
        files = metadata.files(name) or []
    except metadata.PackageNotFoundError:
        files = []
    return [
        name,
        *(file.parts[0] for file in files if file.suffix in (".py", ".so") and file.parts[0] != ".."),
    ]


def make_quiet(env: dict[str, str]) -> None:
    if side := env.get(VARIABLE, "").partition(",")[0]:
        env[VARIABLE] = f"{side},0"
