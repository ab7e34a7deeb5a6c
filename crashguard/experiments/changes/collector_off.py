"""Turn the garbage collector off, so that nothing in a cycle is freed."""

from crashguard.experiments.change import BLIND, CONFIRMS, LIKELY, Change, Verdict
from crashguard.experiments.hiding import cures
from crashguard.experiments.lab import Lab
from crashguard.report.findings import (
    DEAD_CALLBACK,
    DEADLOCK,
    HEAP_CORRUPTION,
    USE_AFTER_FREE,
    WRONG_THREAD,
)
from crashguard.report.types import Cure

_CODE = """
import gc
gc.disable()
gc.enable = gc.collect = lambda *arguments, **options: trial.note("collect") or 0
"""
_CHANGE = Change("garbage collector off", code=_CODE)
_COLLECTING = r"^(?:gc_collect|_PyGC_Collect|PyGC_Collect|delete_garbage|finalize_garbage|_Py_RunGC)"


def rank(lab: Lab) -> int | None:
    clues = lab.clues
    if clues.kind not in ("crash", "hang") or clues.is_ending:
        return None
    if clues.is_inside(_COLLECTING):
        return CONFIRMS + 2 if clues.kind == "hang" or clues.suggests(WRONG_THREAD) else LIKELY + 4
    return BLIND if clues.allows(WRONG_THREAD, DEAD_CALLBACK) else None


def run(lab: Lab) -> Verdict | None:
    clues = lab.clues
    if not cures(lab, _CHANGE):
        return None
    # The collector visits every object, so it is the first to meet any damage.
    if (
        not clues.cause
        and clues.is_inside(_COLLECTING)
        and (clues.is_in_interpreter or clues.finding(HEAP_CORRUPTION))
    ):
        lab.hides(_CHANGE, "it only hides the damage, which the collector is the first to meet")
        return None
    calls = ", and call neither gc.collect nor gc.enable" * any(
        ["collect"] in run.notes for run in lab.arm(_CHANGE).runs
    )
    cure: Cure = {
        "summary": f"As a stopgap, turn the collector off{calls}. Cycles are then never freed.",
        "command": "import gc; gc.disable()",
    }
    if clues.cause:
        return Verdict(clues.cause | {"evidence": [lab.proof(_CHANGE), *clues.cause["evidence"]]}, cure)
    if clues.kind == "hang":
        kind, summary = DEADLOCK, "The garbage collector runs a finalizer that blocks."
        advice = "Close the object by hand, so that the collector does not do it in the middle of other code."
    else:
        kind, summary = USE_AFTER_FREE, "The garbage collector frees an object that native code still needs."
        advice = (
            "Keep a reference to each object that native code points to, and close them in order by hand."
        )
    return Verdict(kind.finding("medium", summary, [lab.proof(_CHANGE)], advice, clues.libraries[:1]), cure)
