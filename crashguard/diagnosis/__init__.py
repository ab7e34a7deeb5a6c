"""Name the cause. Each module here holds one family of causes, and lists them in `RULES`."""

from __future__ import annotations

import importlib
import os
from collections.abc import Iterator

from crashguard.diagnosis.rule import Rule
from crashguard.facts import Facts
from crashguard.report.types import Finding

# Causes before their symptoms.
PRECEDENCE = (
    *("heap-overflow", "use-after-free", "invalid-free"),
    *("static-tls", "wrong-architecture", "version-too-old", "missing-symbol", "missing-library"),
    "load-refused",
    *("library-changed", "library-unloaded", "mapped-file-truncated", "stack-overflow", "out-of-memory"),
    *("duplicate-runtime", "symbol-clash", "failed-load", "dead-callback", "truncated-pointer"),
    *("deadlock", "during-shutdown", "gil-not-held", "after-fork", "heap-corruption"),
    *("uncaught-exception", "assertion-failed", "sent-by-process"),
    *("illegal-instruction", "integer-division", "forbidden-system-call", "smashed-stack", "bad-call"),
    *("read-only-write", "null-dereference", "invalid-address"),
)


def diagnose(facts: Facts) -> None:
    """Put the findings in the report, best first. A rule that raises loses its own finding alone."""
    findings = []
    for rule in _rules():
        try:
            if found := rule(facts):
                findings.append(found)
        except Exception as error:
            facts.report["problems"].append({"step": f"rule {rule.__name__}", "reason": repr(error)})
    facts.report["findings"] = sorted(findings, key=_rank)


def _rules() -> Iterator[Rule]:
    for name in sorted(os.listdir(__path__[0])):
        if name.endswith(".py") and name != "__init__.py":
            yield from getattr(importlib.import_module(f"{__name__}.{name[:-3]}"), "RULES", ())


def _rank(finding: Finding) -> tuple[bool, int]:
    # A hunch never leads, however specific it is.
    return finding["confidence"] == "low", PRECEDENCE.index(finding["id"])
