"""Examine the files behind a loader error."""

from __future__ import annotations

import contextlib
import os
from os.path import basename

from crashguard.binaries.elf import PT_TLS
from crashguard.binaries.elf.dynamic import DF_STATIC_TLS, DT_FLAGS
from crashguard.collect.loader.flaws import flaw_of
from crashguard.collect.loader.loaded import Loaded
from crashguard.collect.loader.missing_symbol import examine_symbol
from crashguard.collect.loader.nearby import copies_of
from crashguard.collect.loader.search import Lookup, Search
from crashguard.facts.loader import LoadFailure, TlsUse
from crashguard.runtime.loader_messages import LoaderError
from crashguard.target.process import Target


def examine(
    error: LoaderError, requested: str | None, caller: str | None, search: Search, target: Target
) -> LoadFailure:
    """`requested` is what the library at `caller` passed to `dlopen`, if that is known."""
    asker = search.caller(caller)
    for root in filter(None, (requested, error.needed_by, error.library)):
        tree = search.tree(root, asker)
        if subject := subject_of(error, tree, search):
            break
    else:
        subject = tree[0]
    failure = LoadFailure(error, examined=True, path=subject.path, needed_by=_needers(subject, tree))
    failure.flaw = next(filter(None, map(flaw_of, _suspects(subject, failure))), None)
    if failure.flaw:
        flawed = failure.flaw.path
        failure.remedies = _usable(copies_of([flawed], [flawed], search, target), flawed)
    elif error.kind == "not-found":
        _examine_absence(failure, subject, search, target)
    elif error.kind == "version":
        _examine_version(failure, subject, search, target)
    elif error.kind == "symbol":
        examine_symbol(failure, subject, tree, search, target)
    elif error.kind == "static-tls":
        failure.tls = _static_tls_users(subject, tree, search.loaded)
    elif error.kind == "refused" and subject.path:
        with contextlib.suppress(OSError):
            failure.on_noexec_mount = bool(os.statvfs(subject.path).f_flag & os.ST_NOEXEC)
    return failure


def subject_of(error: LoaderError, tree: list[Lookup], search: Search) -> Lookup | None:
    """The library in the tree that the error is about."""
    named = next((each for each in tree if each.name == error.library), None)
    if named or "/" not in error.library:
        return named
    real = os.path.realpath(search.absolute(error.library))
    return next((each for each in tree if each.path and os.path.realpath(each.path) == real), None)


def _needers(subject: Lookup, tree: list[Lookup]) -> list[str]:
    outer = [each for each in subject.lineage() if each is not subject and any(each is node for node in tree)]
    return [each.path for each in outer if each.path]


def _suspects(subject: Lookup, failure: LoadFailure) -> list[str]:
    """The files whose flaw would explain the error, the likeliest first."""
    # A library for another C library shows up as trouble with the name of that C library.
    wants_other_libc = basename(subject.name).startswith(("libc.", "ld-"))
    needer = failure.needed_by[:1] if wants_other_libc and failure.error.kind != "version" else []
    if failure.error.kind in ("static-tls", "refused"):
        return []
    return [*needer, *([subject.path] if subject.path else subject.passed_over)]


def _usable(copies: list[str], name: str) -> list[str]:
    return [path for path in copies if basename(path) == basename(name) and not flaw_of(path)]


def _examine_absence(failure: LoadFailure, subject: Lookup, search: Search, target: Target) -> None:
    name = subject.name
    failure.searched = subject.searched
    tried = [os.path.join(folder, name) for place in subject.searched for folder in place.folders]
    if "/" in name:
        tried = [search.path_named(name, subject.parent)]
    failure.broken_link = next(
        (path for path in tried if os.path.islink(path) and not os.path.exists(path)), None
    )
    for outer in list(subject.lineage())[2:]:
        if any(os.path.exists(os.path.join(folder, name)) for folder in outer.runpath or ()):
            failure.uninherited = outer.path
    asker = [subject.parent.path] if subject.parent and subject.parent.path else []
    copies = copies_of([name], [*failure.needed_by, *tried[:1] * ("/" in name), *asker], search, target)
    failure.remedies = _usable(copies, name)
    failure.other_versions = [
        path for path in copies if basename(path) != basename(name) and not flaw_of(path)
    ]


def _examine_version(failure: LoadFailure, subject: Lookup, search: Search, target: Target) -> None:
    def versions(path: str) -> list[str]:
        image = search.loaded.image(path)
        return image.versions() if image else []

    if failure.error.needed_by:
        needer = search.absolute(failure.error.needed_by)
        failure.needed_by = [needer, *(path for path in failure.needed_by if path != needer)]
    if not subject.path:
        return
    failure.provider, failure.provider_source = subject.path, subject.source
    failure.offered = versions(subject.path)
    copies = copies_of([subject.name], [*failure.needed_by, subject.path], search, target)
    failure.remedies = [
        path for path in _usable(copies, subject.name) if failure.error.version in versions(path)
    ]


def _static_tls_users(subject: Lookup, tree: list[Lookup], loaded: Loaded) -> list[TlsUse]:
    """Who draws on glibc's surplus (elf/dl-tls.c): the library that did not fit, then the others.

    Those loaded at start-up have room of their own.
    """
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
