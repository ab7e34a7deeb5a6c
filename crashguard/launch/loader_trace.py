"""Turn on the history of loads for `crashguard run --trace-loader`."""

import os
import re
import sys

from crashguard.binaries.elf import PT_TLS
from crashguard.collect.loader.flaws import own_c_library
from crashguard.collect.loader.loaded import Loaded
from crashguard.collect.loader.search import Search
from crashguard.facts.tunables import static_tls_reserve
from crashguard.report.errors import InputError
from crashguard.report.roles import is_c_library

_AUDIT_LIBRARY = os.path.join(os.path.dirname(os.path.dirname(__file__)), "libcrashguard_audit.so")
_AUDITORS_OWN_TLS = 64  # What glibc 2.36 takes beyond the room that it adds for an auditor, rounded up.


def enable(env: dict[str, str]) -> None:
    """Change the environment of a program that is about to start. LD_PRELOAD must be final."""
    if own_c_library() == "musl":
        raise InputError("--trace-loader needs glibc: musl's loader cannot be audited")
    if ":" in _AUDIT_LIBRARY or not os.path.exists(_AUDIT_LIBRARY):
        raise InputError(
            f"--trace-loader cannot use {_AUDIT_LIBRARY}: it is missing, or its path has a colon"
        )
    auditors = [each for each in env.get("LD_AUDIT", "").split(":") if each]
    if _AUDIT_LIBRARY not in auditors:
        env["LD_AUDIT"] = ":".join([*auditors, _AUDIT_LIBRARY])
    # The shim keeps the auditor from other programs, and gives it back to a Python that they start.
    env["CRASHGUARD_AUDITOR"] = f"LD_AUDIT={_AUDIT_LIBRARY}"
    env["CRASHGUARD_AUDITED_PRELOADS"] = env.get("LD_PRELOAD", "")
    # With an auditor, glibc sizes static TLS before it loads the start-up libraries, which then draw on
    # the surplus. Unless that is made good, a preloaded jemalloc stops the program from starting.
    tunables = env.get("GLIBC_TUNABLES", "")
    reserve = static_tls_reserve(tunables) + _AUDITORS_OWN_TLS + _start_up_tls(env)
    # The last entry counts. The shim knows ours by its zeros, and leaves it out with our libraries.
    env["GLIBC_TUNABLES"] = ":".join(
        filter(None, (tunables, f"glibc.rtld.optional_static_tls=0x000{reserve:x}"))
    )


def _start_up_tls(env: dict[str, str]) -> int:
    search = Search(Loaded([], None, env), os.path.realpath("/proc/self/cwd"))
    executable = os.path.realpath(sys.executable)
    roots = [executable, *re.findall(r"[^:\s]+", env.get("LD_PRELOAD", ""))]
    paths = {each.path for root in roots for each in search.tree(root, None) if each.path}
    images = (search.loaded.image(path) for path in paths - {executable} if not is_c_library(path))
    blocks = (image.elf.segment(PT_TLS) for image in images if image)
    return sum(block.size + block.alignment for block in blocks if block)
