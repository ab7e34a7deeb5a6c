"""Unset the variables that bear on native code."""

from crashguard.experiments.change import LIKELY, POSSIBLE, Verdict
from crashguard.experiments.changes._settings import find_one_to_unset, removable
from crashguard.experiments.lab import Lab
from crashguard.report import findings

# The causes that a variable can bring about. It could at most steer around one in the program's own code.
_MAY_FOLLOW = (
    *(findings.MISSING_LIBRARY, findings.MISSING_SYMBOL, findings.VERSION_TOO_OLD, findings.STATIC_TLS),
    *(findings.WRONG_ARCHITECTURE, findings.LOAD_REFUSED, findings.FAILED_LOAD, findings.ABI_MISMATCH),
    *(findings.SYMBOL_CLASH, findings.DUPLICATE_RUNTIME, findings.ILLEGAL_INSTRUCTION, findings.NATIVE_EXIT),
    *(findings.OUT_OF_MEMORY, findings.STACK_OVERFLOW, findings.FLOATING_POINT_TRAP),
)


def rank(lab: Lab) -> int | None:
    clues = lab.clues
    if clues.kind == "killed" or not clues.allows(*_MAY_FOLLOW) or not removable(lab, is_native=True):
        return None
    return POSSIBLE if clues.may_be_damage else LIKELY + 5


def run(lab: Lab) -> Verdict | None:
    names = removable(lab, is_native=True)
    return find_one_to_unset(names, f"{len(names)} native-code variables", lab)
