"""Watch a program that SIGKILL ends, to see whether the kernel did it for want of memory."""

from crashguard.experiments.change import CONFIRMS, Change, Verdict
from crashguard.experiments.clues import Clues
from crashguard.experiments.lab import Lab
from crashguard.report.findings import OUT_OF_MEMORY

_CHANGE = Change("watching for the kernel's memory kills", options={"watch": True})


def rank(lab: Lab) -> int | None:
    return CONFIRMS if lab.clues.kind == "killed" else None


def run(lab: Lab) -> Verdict | None:
    report = lab.probe(_CHANGE).runs[-1].report
    if not report or report["kind"] != "killed":
        return None
    lab.clues = Clues(report)  # It tells how much memory was used, whoever sent the signal.
    return Verdict(found) if (found := lab.clues.finding(OUT_OF_MEMORY)) else None
