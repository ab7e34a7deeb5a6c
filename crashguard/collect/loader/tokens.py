"""Expand dynamic string tokens (ld.so(8)): $ORIGIN, $LIB and $PLATFORM, with or without braces."""

from __future__ import annotations

import os
import re
from functools import cache
from os.path import dirname

from crashguard.collect.loader.flaws import own_c_library

MAX_SECONDS = 2


def expanded(path: str, owner: str | None, variables: dict[str, str]) -> str:
    """As glibc does for `owner`. A token whose value is not known stays as it is written."""
    if "$" not in path or own_c_library() == "musl":
        return path

    def value(token: re.Match[str]) -> str:
        name = token[1] or token[2]
        if name == "ORIGIN":
            return dirname(owner) if owner else token[0]
        lib, platform = _lib_and_platform(variables.get("GLIBC_TUNABLES", ""))
        return (lib if name == "LIB" else platform) or token[0]

    return re.sub(r"(?a)\$(?:(ORIGIN|LIB|PLATFORM)\b|\{(ORIGIN|LIB|PLATFORM)\})", value, path)


def run_path_entries(listed: str, owner: str, variables: dict[str, str]) -> list[str]:
    """Those of a DT_RPATH or DT_RUNPATH."""
    if own_c_library() != "musl":
        return [expanded(entry, owner, variables) for entry in listed.split(":")] if listed else []
    pieces = re.split(r"\$ORIGIN|\$\{ORIGIN\}", listed)
    # musl knows only $ORIGIN, and drops the whole list for any other token.
    return [] if "$" in "".join(pieces) else re.findall(r"[^:\n]+", dirname(owner).join(pieces))


@cache
def _lib_and_platform(tunables: str) -> tuple[str | None, str | None]:
    """Ask the loader: $LIB is chosen when glibc is built, and $PLATFORM from the CPU's features.

    In this mode, which is that of ldd, it prints where it looks and runs nothing.
    """
    import subprocess

    variables = {
        "LD_TRACE_LOADED_OBJECTS": "1",
        "LD_DEBUG": "libs",
        "LD_LIBRARY_PATH": "/dev/null/</${LIB}/|/${PLATFORM}/>",
        "GLIBC_TUNABLES": tunables,
    }
    try:
        trace = subprocess.run(
            [os.path.realpath("/proc/self/exe"), "--version"],
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=MAX_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None, None
    values = re.search(r"/dev/null/</([^|$]+)/\|/([^>$]+)/>", os.fsdecode(trace.stderr))
    return (values[1], values[2]) if values else (None, None)
