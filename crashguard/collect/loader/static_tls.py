"""Which libraries draw on the loader's reserve of static thread-local storage."""

from __future__ import annotations

import os

from crashguard.binaries.image import DT_FLAGS, PT_TLS
from crashguard.collect.loader.loaded import Loaded
from crashguard.collect.loader.search import Lookup
from crashguard.facts.loader import TlsUse

_DF_STATIC_TLS = 0x10


def static_tls_users(subject: Lookup, tree: list[Lookup], loaded: Loaded) -> list[TlsUse]:
    """The library that did not fit, then the others. Those loaded at start-up have room of their own."""
    # On AArch64 the loader also spends the reserve on speeding up libraries that do not need it,
    # and linkers long left out the flag there.
    flag_tells = os.uname().machine != "aarch64"
    paths = [os.path.realpath(each.path) for each in tree if each.path and each is not subject]
    others = [path for path in (*loaded.by_path, *paths) if path not in loaded.at_start_up]
    own = [subject.path] if subject.path else []
    uses = []
    for path in dict.fromkeys([*own, *others]):
        image = loaded.image(path)
        block = image.segment(PT_TLS) if image else None
        if (
            image
            and block
            and (path in own or not flag_tells or image.tags.get(DT_FLAGS, 0) & _DF_STATIC_TLS)
        ):
            uses.append(TlsUse(path, block.size, block.alignment, path in loaded.by_path))
    return uses
