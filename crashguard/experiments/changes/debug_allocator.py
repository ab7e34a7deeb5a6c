"""Python's debug allocator checks every one of its blocks, where the guarded heap sees only a share."""

import re

from crashguard.diagnosis.crash_words import python_place
from crashguard.experiments.change import LIKELY, POSSIBLE, Verdict
from crashguard.experiments.clues import Clues
from crashguard.experiments.hiding import DEBUG_ALLOCATOR
from crashguard.experiments.lab import Lab, Outcome
from crashguard.report import findings
from crashguard.report.types import Finding

# By the texts in _PyMem_DebugCheckAddress, of CPython's Objects/obmalloc.c.
_COMPLAINTS = (
    (
        "bad trailing pad",
        findings.HEAP_OVERFLOW,
        "Something wrote past the end of a block from Python's allocator.",
    ),
    ("bad leading pad", findings.HEAP_OVERFLOW, "Something wrote before a block from Python's allocator."),
    (
        r"bad ID: Allocated using API '[rmo]'",
        findings.INVALID_FREE,
        "A block was freed by another family of Python's functions than the one that allocated it.",
    ),
)


def rank(lab: Lab) -> int | None:
    clues = lab.clues
    if clues.cause or not clues.may_be_damage:
        return None
    return LIKELY + 1 if clues.is_in_interpreter else POSSIBLE + 1


def run(lab: Lab) -> Verdict | None:
    arm = lab.probe(DEBUG_ALLOCATOR)
    if not (report := arm.runs[-1].report) or not (found := _shown(Clues(report))):
        return None
    arm.outcome, arm.note = Outcome.UNCLEAR, "and showed the cause"
    found["evidence"].append(
        f"Without PYTHONMALLOC=debug, the program ends with {lab.clues.report['signature']}."
    )
    return Verdict(found, report=report)


def _shown(clues: Clues) -> Finding | None:
    for pattern, kind, summary in _COMPLAINTS:
        if re.search(pattern, clues.report["message"] or ""):
            place = python_place(clues.frames)
            advice = "Look at the native code that filled or made the object which is freed there."
            return kind.finding(
                "high",
                summary,
                [place and f"It was noticed when the block was freed, at {place}."],
                advice,
                clues.libraries[:1],
            )
    is_clear = clues.suggests(findings.GIL_NOT_HELD, findings.USE_AFTER_FREE, findings.REFCOUNT_ERROR)
    return clues.report["findings"][0] if is_clear and clues.cause else None
