"""The loader's surplus of static TLS, which initial-exec libraries need, ran out (glibc's elf/dl-tls.c)."""

from __future__ import annotations

import re
from collections.abc import Iterator
from os.path import basename

from crashguard.diagnosis import loader_words as words
from crashguard.facts import Facts
from crashguard.facts.loader import LoadFailure
from crashguard.facts.tunables import static_tls_reserve, with_static_tls_reserve
from crashguard.report.findings import STATIC_TLS
from crashguard.report.types import Finding

FIRST_TUNABLE_GLIBC = (2, 32)
BLOCK_ALIGNMENT = 64  # The reserve cannot hold a block that wants more, however large it is.
RESERVE_WITHOUT_SIZES = 65_536


def static_tls(facts: Facts) -> Finding | None:
    failure = words.load_failure(facts)
    if not failure or failure.error.kind != "static-tls":
        return None
    path = failure.path or failure.error.library
    size = next((f"{use.size:,} bytes of " for use in failure.tls if use.path == path), "")
    return STATIC_TLS.finding(
        "high",
        f"{words.short(path, facts)} needs {size}static thread-local storage (TLS), "
        "and too little is left for a library that is loaded after start-up.",
        [words.chain(failure, facts), *tls_evidence(failure, facts)],
        tls_advice(failure, facts),
        [path],
    )


def tls_evidence(failure: LoadFailure, facts: Facts) -> Iterator[str]:
    if not failure.tls:
        yield f"The loader said: {failure.error.text}"
    uses = sorted(failure.tls, key=lambda use: (use.path != failure.path, -use.size))
    for use in uses[: words.MAX_LISTED]:
        verb = "has taken" if use.loaded else "needs"
        aligned = f", aligned to {use.alignment}" if use.alignment > BLOCK_ALIGNMENT else ""
        yield f"{words.full(use.path, facts)} {verb} {use.size:,} bytes{aligned}."
    if rest := uses[words.MAX_LISTED :]:
        yield f"{len(rest)} more libraries take {sum(use.size for use in rest):,} bytes."
    if "static TLS block" in failure.error.reason:
        yield "By default glibc sets aside about 1,700 bytes for all such libraries together."


def tls_advice(failure: LoadFailure, facts: Facts) -> str:
    path = failure.path or failure.error.library
    ways = f"`{words.preload(path, facts)}`"
    if tunable := _tunable(failure, facts):
        ways = f"{tunable}, or with {ways}"
    if "jemalloc" in basename(path):
        cure = "configure jemalloc with `--disable-initial-exec-tls`"
    else:
        cure = f"build {basename(path)} with `-fPIC -ftls-model=global-dynamic` and no initial-exec attribute"
    return f"Start the program with {ways}. To cure it for good, {cure}."


def _tunable(failure: LoadFailure, facts: Facts) -> str | None:
    import shlex

    glibc = re.search(r"glibc (\d+)\.(\d+)", facts.report["system"].get("libc") or "")
    if "static TLS block" not in failure.error.reason or any(
        use.alignment > BLOCK_ALIGNMENT for use in failure.tls if not use.loaded
    ):
        return None
    if glibc and (int(glibc[1]), int(glibc[2])) < FIRST_TUNABLE_GLIBC:
        return None
    tunables = facts.loader.variables.get("GLIBC_TUNABLES", "")
    needed = sum(use.size + use.alignment for use in failure.tls) or RESERVE_WITHOUT_SIZES
    # Rounded up, which leaves room for the libraries that the program has yet to load.
    reserve = (static_tls_reserve(tunables) + needed + 8191) // 4096 * 4096
    line = f"`GLIBC_TUNABLES={shlex.quote(with_static_tls_reserve(tunables, reserve))}`"
    return line if glibc else f"{line} on glibc 2.32 or later"
