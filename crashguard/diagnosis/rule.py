"""What a rule is, and how it states a finding."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from crashguard.facts import Facts
from crashguard.report.types import Confidence, Finding

# A pure function: it opens no file and reads no clock.
Rule = Callable[[Facts], Finding | None]


def finding(
    id: str,
    confidence: Confidence,
    summary: str,
    evidence: Iterable[str | None],
    advice: str | None,
    libraries: Iterable[str | None] = (),
) -> Finding:
    """`libraries` are those that the evidence holds responsible. None in a list is left out."""
    return {
        "id": id,
        "confidence": confidence,
        "summary": summary,
        "evidence": [line for line in evidence if line],
        "advice": advice,
        "libraries": [path for path in libraries if path],
    }
