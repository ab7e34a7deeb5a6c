"""Tell a cure from a change that only moves the damage to where it does no harm."""

import re
from collections.abc import Mapping

from crashguard.experiments.change import Change
from crashguard.experiments.clues import Clues
from crashguard.experiments.lab import Arm, Lab, Outcome
from crashguard.report.findings import HEAP_CORRUPTION, HEAP_OVERFLOW, USE_AFTER_FREE
from crashguard.report.types import Finding, ReportData

GUARDED = Change("guarded heap", options={"guard_heap": "after"})
DEBUG_ALLOCATOR = Change("Python's debug allocator", {"PYTHONMALLOC": "debug", "MALLOC_PERTURB_": "165"})

_ALLOCATOR_SETTING = r"_?(?:RJEM_|JE_|MI|TC)?MALLOC_|PYTHON(?:MALLOC|DEVMODE)=|ARROW_DEFAULT_MEMORY_POOL="
_ALLOCATOR_CHOICE = r"(?:LD_PRELOAD|GLIBC_TUNABLES)=.*malloc"


def cures(lab: Lab, change: Change) -> bool:
    """Whether the change makes the failure go, and does not only hide it."""
    if not lab.makes_it_go(change):
        return False
    arm = lab.arm(change)
    arm.is_cure = False  # The budget may run out before the rest is known.
    if how := _by_nature(change.variables, lab) or (lab.clues.may_be_damage and _by_trial(change, lab)):
        lab.hides(change, how)
    arm.is_cure = not arm.hides
    return arm.is_cure


def guards_finding(report: ReportData) -> Finding | None:
    found = (
        each
        for each in report["findings"]
        for stack in each.get("stacks", [])
        if stack["title"].startswith("Allocated")
    )
    return next(found, None)


def is_harmless_elsewhere(found: Finding) -> bool:
    """A read beside a block can only harm the reader."""
    return found["id"] == HEAP_OVERFLOW.id and found["summary"].startswith("A read")


def caught(arm: Arm, clues: Clues) -> Finding | None:
    """What the guarded heap stopped at, if that can explain the failure."""
    if not (report := arm.runs[-1].report) or not (found := guards_finding(report)):
        return None
    is_stale_read = found["id"] == USE_AFTER_FREE.id and found["summary"].startswith("A read")
    is_local = is_harmless_elsewhere(found) or (is_stale_read and not clues.may_be_damage)
    if is_local and not clues.is_near(Clues(report)):
        arm.outcome, arm.note = Outcome.UNCLEAR, f"at a bad read elsewhere: {report['signature']}"
        return None
    return found


def _by_nature(variables: Mapping[str, str | None], lab: Lab) -> str | None:
    if variables.get("KMP_DUPLICATE_LIB_OK"):
        return "it only hides the clash, by turning a check off"
    for name, value in variables.items():
        setting = f"{name}={lab.runner.variables.get(name, '')} {value}"
        if lab.clues.kind == "crash" and re.match(f"{_ALLOCATOR_SETTING}|{_ALLOCATOR_CHOICE}", setting):
            return "another allocator only hides the damage" if lab.clues.may_be_damage else None
    return None


def _by_trial(change: Change, lab: Lab) -> str | None:
    def crashes(other: Change) -> Arm | None:
        arm = lab.probe(change.under(other))
        arm.is_step = arm.outcome is not Outcome.SAME
        return arm if arm.runs[-1].report else None

    if (
        lab.runner.can_guard
        and (arm := crashes(GUARDED))
        and (caught(arm, lab.clues) or arm.outcome is Outcome.SAME)
    ):
        return "it only hides the damage, which the guarded heap still finds"
    others = [DEBUG_ALLOCATOR] if lab.clues.finding(HEAP_CORRUPTION) or lab.clues.is_in_interpreter else []
    # Each variable is a few blocks on the heap, so put back as many that nothing reads.
    if unset := [name for name, value in change.variables.items() if value is None]:
        stand_ins = {f"{name[:-1]}~": lab.runner.variables[name] for name in unset}
        others.append(Change("with a stand-in of its size", stand_ins))
    if any((arm := crashes(other)) and arm.outcome is Outcome.SAME for other in others):
        return "it only hides the damage, which shows again when the heap is laid out anew"
    return None
