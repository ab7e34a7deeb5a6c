"""Stop at the guilty write or free: first with the guard aimed at the suspects, then with all of it."""

from collections.abc import Iterator
from os.path import basename

from crashguard.experiments.change import CONFIRMS, LIKELY, POSSIBLE, Change, Verdict
from crashguard.experiments.clues import Clues, short_name
from crashguard.experiments.hiding import GUARDED, caught, guards_finding, is_harmless_elsewhere
from crashguard.experiments.lab import Lab, Outcome
from crashguard.report.findings import CONCURRENT_USE, REFCOUNT_ERROR, USE_AFTER_FREE
from crashguard.report.types import Finding

MAX_AIMS = 4


def rank(lab: Lab) -> int | None:
    clues = lab.clues
    if clues.kind != "crash" or not lab.runner.can_guard:
        return None
    if clues.suggests(USE_AFTER_FREE, REFCOUNT_ERROR):
        return CONFIRMS + 3
    if not clues.allows(CONCURRENT_USE):
        return None
    return LIKELY if clues.may_be_damage else POSSIBLE


def run(lab: Lab) -> Verdict | None:
    clues = lab.clues
    for change in _guards(clues):
        arm = lab.probe(change)
        if (found := caught(arm, clues)) and (report := arm.runs[-1].report):
            arm.outcome, arm.note = Outcome.UNCLEAR, "caught in the act"
            found["evidence"].append(f"Without the guard, the program ends with {clues.report['signature']}.")
            if clues.cause:
                found["evidence"].append(clues.cause["summary"])
            if not (clues.may_be_damage or clues.is_near(Clues(report))):
                found["confidence"] = "medium"
            lab.is_damaged_at_shutdown = Clues(report).is_ending and _was_freed_at_shutdown(found)
            return Verdict(found, report=report, is_final=not lab.is_damaged_at_shutdown)
    return None


def find_hidden_damage(lab: Lab) -> Verdict | None:
    """Whether damage shows depends on the layout of the heap, which crashguard's own presence shifts."""
    if not lab.runner.can_guard or any(run.status for run in lab.plain.runs):
        return None
    report = lab.run_once(GUARDED).report
    if not report or not (found := guards_finding(report)) or is_harmless_elsewhere(found):
        del lab.arms[GUARDED.label]
        return None
    lab.arm(GUARDED).note = "caught in the act"
    found["evidence"].append(
        f"Without the guard, no harm showed in {len(lab.plain.runs)} runs. That is luck."
    )
    return Verdict(found, report=report)


def _guards(clues: Clues) -> Iterator[Change]:
    names = list(dict.fromkeys(map(short_name, clues.suspects)))[:MAX_AIMS]
    # What a library is handed, such as an array, is often made on the user's own lines.
    own = [basename(clues.place[0])] if clues.place else []
    if names:
        yield Change(f"guarded heap, aimed at {', '.join(names)}", options={"guard_only": (*names, *own)})
    yield GUARDED
    if clues.may_be_damage:
        yield Change("guarded heap, before blocks", options={"guard_heap": "before"})


def _was_freed_at_shutdown(found: Finding) -> bool:
    frees = [stack["frames"] for stack in found["stacks"] if stack["title"].startswith("Freed")]
    return any(
        all(each["kind"] != "python" or each["function"] == "__del__" for each in frames) for frames in frees
    )
