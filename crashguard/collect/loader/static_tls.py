"""Which libraries draw on glibc's surplus of static TLS (elf/dl-tls.c), as the initial-exec model does."""

from __future__ import annotations

import os

from crashguard.binaries.elf import PT_TLS
from crashguard.binaries.elf.dynamic import DF_STATIC_TLS, DT_FLAGS
from crashguard.collect.loader.loaded import Loaded
from crashguard.collect.loader.search import Lookup
from crashguard.facts.loader import TlsUse


def static_tls_users(subject: Lookup, tree: list[Lookup], loaded: Loaded) -> list[TlsUse]:
    """The library that did not fit, then the others. Those loaded at start-up have room of their own."""
    # On AArch64 glibc also spends the surplus on TLSDESC relocations that could do without it,
    # and linkers long left out DF_STATIC_TLS there.
    flag_tells = os.uname().machine != "aarch64"
    paths = [os.path.realpath(each.path) for each in tree if each.path and each is not subject]
    others = [path for path in (*loaded.by_path, *paths) if path not in loaded.at_start_up]
    own = [subject.path] if subject.path else []
    uses = []
    for path in dict.fromkeys([*own, *others]):
        image = loaded.image(path)
        if not image or not (block := image.elf.segment(PT_TLS)):
            continue
        if path in own or not flag_tells or image.tags.get(DT_FLAGS, 0) & DF_STATIC_TLS:
            uses.append(TlsUse(path, block.size, block.alignment, path in loaded.by_path))
    return uses
