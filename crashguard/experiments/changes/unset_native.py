"""Unset the variables that bear on native code."""

from crashguard.experiments.change import LIKELY, POSSIBLE, Verdict
from crashguard.experiments.changes._settings import find_one_to_unset, removable
from crashguard.experiments.lab import Lab
from crashguard.report import findings

# Causes in the program's own code, which a variable could at most steer around.
_IN_THE_CODE = (
    *(
        findings.TRUNCATED_POINTER,
        findings.DEAD_CALLBACK,
        findings.GIL_NOT_HELD,
        findings.MAPPED_FILE_TRUNCATED,
    ),
    *(findings.USE_AFTER_FREE, findings.REFCOUNT_ERROR, findings.UNCHECKED_ERROR, findings.WRONG_THREAD),
    *(findings.CONCURRENT_USE, findings.DEADLOCK, findings.READ_ONLY_WRITE, findings.SENT_BY_PROCESS),
)


def rank(lab: Lab) -> int | None:
    clues = lab.clues
    if (
        clues.kind == "killed"
        or not removable(lab, is_native=True)
        or (clues.cause and clues.allows(*_IN_THE_CODE))
    ):
        return None
    return POSSIBLE if clues.may_be_damage else LIKELY + 5


def run(lab: Lab) -> Verdict | None:
    names = removable(lab, is_native=True)
    return find_one_to_unset(names, f"{len(names)} native-code variables", lab)
