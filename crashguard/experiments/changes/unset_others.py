"""Unset all other variables, by halves."""

from crashguard.experiments.change import BLIND, Verdict
from crashguard.experiments.changes._settings import find_one_to_unset, removable
from crashguard.experiments.lab import Lab
from crashguard.report.findings import FAILED_LOAD, ILLEGAL_INSTRUCTION, NATIVE_EXIT


def rank(lab: Lab) -> int | None:
    is_open = lab.clues.kind != "killed" and lab.clues.allows(FAILED_LOAD, ILLEGAL_INSTRUCTION, NATIVE_EXIT)
    return BLIND + 5 if is_open and removable(lab, is_native=False) else None


def run(lab: Lab) -> Verdict | None:
    names = removable(lab, is_native=False)
    return find_one_to_unset(names, f"{len(names)} ordinary variables", lab)
