"""A library that got another library's definition of a symbol in place of its own."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from os.path import basename

from crashguard.diagnosis import loader_words as words
from crashguard.facts import Facts
from crashguard.facts.loader import Clash
from crashguard.facts.symptoms import symptom_of
from crashguard.report.findings import CONFIDENCES, SYMBOL_CLASH
from crashguard.report.roles import is_allocator
from crashguard.report.types import Confidence, Finding

_SCOPES = {
    "global": "{winner} was loaded first, and globally (RTLD_GLOBAL), so its definition wins.",
    "start-up": "{winner} was loaded at start-up, which makes it global, so its definition wins.",
    "together": "One dlopen loaded both, and {winner} comes first, so its definition wins.",
}


def symbol_clash(facts: Facts) -> Finding | None:
    rated = [(rating, clash) for clash in facts.loader.clashes if (rating := _confidence(clash, facts))]
    if not rated:
        return None
    confidence, clash = min(rated, key=lambda each: CONFIDENCES.index(each[0]))
    own, winner = clash.own.library, clash.bound.library
    instead = "its own" if own == clash.library else "the one that it was linked to"
    return SYMBOL_CLASH.finding(
        confidence,
        f"{words.short(own, facts)} and {words.short(winner, facts)} both define {clash.symbol}, "
        f"and {basename(clash.library)} uses the copy in {basename(winner)} in place of {instead}.",
        _evidence(clash, facts),
        _advice(clash),
        [clash.library, winner],
    )


def _confidence(clash: Clash, facts: Facts) -> Confidence | None:
    """Healthy libraries share symbols, so the two copies must differ in a way that fits the crash."""
    symptom = symptom_of(facts)
    sizes_differ = clash.own.size != clash.bound.size
    if clash.tie is None:
        return None
    if clash.tie == "freed":
        return "medium" if clash.is_weak else "high"
    if clash.is_weak:
        # One template, compiled with other options, has another size and is as good.
        if sizes_differ and clash.is_data:
            return "medium"
        if clash.tie == "entered" and _code_differs(clash) and symptom != "null-access":
            return "medium" if symptom in ("allocator", "other") else "low"
        return None
    if clash.is_data:
        if sizes_differ:
            return "high" if symptom in ("allocator", "other") else "medium"
        if symptom in ("null-access", "null-call"):
            return "medium" if _is_null_where_own_is_set(clash) else None
        if clash.own.content == clash.bound.content:
            return None
        # Any shared counter differs from the copy that is never used, and a bare abort points at nothing.
        return "low" if symptom == "abort" and not facts.message else "medium"
    if not _code_differs(clash):
        return "low" if clash.tie == "entered" and symptom != "null-access" else None
    return "high" if clash.tie == "entered" and symptom != "null-access" else "medium"


def _code_differs(clash: Clash) -> bool:
    """Two builds of one function differ only in their PC-relative displacements, which are a small part."""
    pairs = zip(clash.own.content, clash.bound.content, strict=False)
    changed = sum(own != bound for own, bound in pairs)
    return clash.own.size != clash.bound.size or changed > len(clash.own.content) // 3


def _is_null_where_own_is_set(clash: Clash) -> bool:
    count = min(len(clash.own.content), len(clash.bound.content)) // struct.calcsize("P")
    own, bound = (struct.unpack_from(f"{count}P", each.content) for each in (clash.own, clash.bound))
    return any(mine and not theirs for mine, theirs in zip(own, bound, strict=True))


def _evidence(clash: Clash, facts: Facts) -> Iterator[str | None]:
    own, winner = clash.own.library, clash.bound.library
    function = clash.function or f"Code of {basename(clash.library)}"
    yield _SCOPES[clash.scope].format(winner=words.full(winner, facts))
    if clash.tie == "freed":
        yield f"The allocator failed on a pointer that {clash.symbol} holds, which each takes for its own."
    else:
        yield f"{function}, on the crashed stack, {'called' if clash.tie == 'entered' else 'uses'} that copy."
    if clash.own.size != clash.bound.size:
        yield f"It has {clash.bound.size:,} bytes there, and {clash.own.size:,} in {words.full(own, facts)}."
    else:
        yield f"The copy in {words.full(own, facts)} is never used."
    shared = {
        each.symbol
        for each in facts.loader.clashes
        if (each.own.library, each.bound.library) == (own, winner)
    }
    if shared := shared - {clash.symbol}:
        yield f"The two also share {words.some(sorted(shared), 3)}."
    if symptom_of(facts) == "allocator":
        replaced = any(is_allocator(each["path"]) for each in facts.report["libraries"])
        allocator = facts.report["process"].get("allocator") or (None if replaced else "the C library's")
        yield allocator and f"The allocator in use is {allocator}."


def _advice(clash: Clash) -> str:
    own, winner = basename(clash.own.library), basename(clash.bound.library)
    cure = (
        f"The cure is to build {own} with `-fvisibility=hidden` or link it with `-Wl,-Bsymbolic`."
        if clash.own.library == clash.library
        else "The cure is to rename the symbol, or to give it a version, in one of the two."
    )
    if clash.scope == "global":
        return f"Load {basename(clash.library)} before {winner}, or load {winner} without RTLD_GLOBAL. {cure}"
    return cure
