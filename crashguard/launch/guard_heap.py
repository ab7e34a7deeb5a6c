"""Preload the guarded heap for `crashguard run --guard-heap`."""

from crashguard import launch
from crashguard.report.errors import InputError
from crashguard.runtime import settings
from crashguard.runtime.guard_heap import FILE_NAME, VARIABLE


def enable(env: dict[str, str], side: str) -> None:
    """Change the environment of a program that is about to start."""
    if "san.so" in env.get("LD_PRELOAD", ""):
        raise InputError("--guard-heap cannot run beside the sanitizer in LD_PRELOAD: both replace malloc")
    if not launch.preload(env, FILE_NAME, first=True):
        raise InputError("--guard-heap needs crashguard's C half, which was not built for this system")
    env[VARIABLE] = side
    if settings.current()["output"] in ("json", "none"):
        make_quiet(env)


def make_quiet(env: dict[str, str]) -> None:
    if side := env.get(VARIABLE, "").partition(",")[0]:
        env[VARIABLE] = f"{side},0"
