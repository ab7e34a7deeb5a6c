"""Name the cause. Each module here holds one family of causes, and lists them in `RULES`."""

from __future__ import annotations

import importlib
import os
from collections.abc import Iterator

from crashguard.diagnosis.rule import Rule
from crashguard.facts import Facts
from crashguard.facts.symptoms import may_be_stuck
from crashguard.report.types import Evidence, Finding

_GUARDED = ("heap-overflow", "use-after-free", "invalid-free")
_LOAD_ERRORS = (
    *("static-tls", "wrong-architecture", "version-too-old", "missing-symbol", "missing-library"),
    "load-refused",
)

# Causes before their symptoms.
PRECEDENCE = (
    *_GUARDED,
    *_LOAD_ERRORS,
    *("library-changed", "library-unloaded", "mapped-file-truncated", "stack-overflow", "out-of-memory"),
    *("duplicate-runtime", "symbol-clash", "failed-load", "dead-callback", "truncated-pointer"),
    *("deadlock", "gil-not-held", "heap-corruption", "during-shutdown", "after-fork"),
    *("uncaught-exception", "assertion-failed", "integer-division", "sent-by-process"),
    *("illegal-instruction", "floating-point-trap", "forbidden-system-call"),
    *("smashed-stack", "bad-call", "read-only-write", "null-dereference", "invalid-address"),
)

# Beside a finding on the left, those on the right would only repeat it or mislead.
_BAD_ACCESSES = ("bad-call", "read-only-write", "invalid-address")
_DAMAGE = ("heap-corruption", "smashed-stack", "truncated-pointer", "after-fork", "gil-not-held")
_SUPERSEDES = {
    **dict.fromkeys(
        _GUARDED,
        (*_BAD_ACCESSES, *_DAMAGE, "assertion-failed", "sent-by-process", "out-of-memory"),
    ),
    "wrong-architecture": ("mapped-file-truncated",),
    "library-changed": (*_BAD_ACCESSES, *_DAMAGE, "mapped-file-truncated", "illegal-instruction"),
    "library-unloaded": (*_BAD_ACCESSES, *_DAMAGE),
    "stack-overflow": (*_BAD_ACCESSES, *_DAMAGE),
    "out-of-memory": ("uncaught-exception", "assertion-failed", "truncated-pointer"),
    "duplicate-runtime": ("assertion-failed",),
    "dead-callback": (*_BAD_ACCESSES, *_DAMAGE, "null-dereference", "illegal-instruction"),
    "truncated-pointer": (*_BAD_ACCESSES, "heap-corruption", "after-fork"),
    "heap-corruption": (*_BAD_ACCESSES, "null-dereference", "assertion-failed", "illegal-instruction"),
    "gil-not-held": ("heap-corruption",),
    "integer-division": ("sent-by-process",),
    "bad-call": ("invalid-address",),
    "smashed-stack": ("bad-call", "invalid-address"),
}

# The findings that could be wrong, or be missed, without each kind of evidence. The other kinds bear on all.
_CRASHES = tuple(id for id in PRECEDENCE if id not in _LOAD_ERRORS)
_RESTS_ON: dict[Evidence, tuple[str, ...]] = {
    **dict.fromkeys(("native-frames", "python-frames", "names"), _CRASHES),
    "other-threads": ("deadlock", "gil-not-held", "during-shutdown", "after-fork"),
    "source": ("deadlock",),
    "guard": _GUARDED,
    "fault": _CRASHES,
    "loader": (
        *_LOAD_ERRORS,
        *("library-changed", "library-unloaded", "duplicate-runtime", "symbol-clash", "failed-load"),
    ),
}


def diagnose(facts: Facts) -> None:
    """Put the findings in the report, best first. A rule that raises loses its own finding alone."""
    findings = []
    for rule in _rules():
        try:
            if found := rule(facts):
                findings.append(found)
        except Exception as error:
            facts.report["problems"].append({"step": f"rule {rule.__name__}", "reason": repr(error)})
    kept: list[Finding] = []
    for found in sorted(findings, key=_rank):
        sure = (each["id"] for each in kept if each["confidence"] != "low")
        if not any(found["id"] in _SUPERSEDES.get(id, ()) for id in sure):
            kept.append(found)
    facts.report["findings"] = list(_despite_losses(kept, facts))


def _despite_losses(findings: list[Finding], facts: Facts) -> Iterator[Finding]:
    """Those that would stand whatever the lost evidence showed. One that it might outrank is only a hunch."""
    undecided = {id for each in facts.report.get("lost", ()) for id in _RESTS_ON.get(each, PRECEDENCE)}
    if not may_be_stuck(facts):
        undecided.discard("deadlock")
    doubtful = undecided.union(*(_SUPERSEDES.get(id, ()) for id in undecided))
    for found in findings:
        if found["id"] not in doubtful:
            if not undecided.isdisjoint(PRECEDENCE[: PRECEDENCE.index(found["id"])]):
                found["confidence"] = "low"
                found["evidence"].append("The report is incomplete, so a deeper cause may have been missed.")
            yield found


def _rules() -> Iterator[Rule]:
    for name in sorted(os.listdir(__path__[0])):
        if name.endswith(".py") and name != "__init__.py":
            yield from getattr(importlib.import_module(f"{__name__}.{name[:-3]}"), "RULES", ())


def _rank(finding: Finding) -> tuple[bool, int]:
    # A hunch never leads, however specific it is.
    return finding["confidence"] == "low", PRECEDENCE.index(finding["id"])
