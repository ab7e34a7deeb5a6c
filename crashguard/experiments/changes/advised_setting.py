"""Set a variable as a finding advises."""

import contextlib
import re
import shlex
from collections.abc import Iterator

from crashguard.experiments.change import CONFIRMS, Change, Verdict
from crashguard.experiments.changes._settings import cure_by_setting, finding, setting
from crashguard.experiments.hiding import cures
from crashguard.experiments.lab import Lab


def rank(lab: Lab) -> int | None:
    return CONFIRMS + 5 if any(_advised(lab)) else None


def run(lab: Lab) -> Verdict | None:
    for change in _advised(lab):
        if cures(lab, change):
            summary = f"The program fails unless it is started with {change.label}."
            advice = f"Start the program with `{change.label}`."
            return Verdict(finding(summary, change, advice, lab), cure_by_setting(change, lab))
    return None


def _advised(lab: Lab) -> Iterator[Change]:
    for each in lab.clues.report["findings"]:
        for line in re.findall(r"`([A-Z][A-Z\d_]*=[^`]*)`", each["advice"] or ""):
            with contextlib.suppress(ValueError):  # It is no list of assignments.
                variables = dict(word.split("=", 1) for word in shlex.split(line))
                if "DEBUG" not in "".join(variables):  # That would only tell more.
                    yield setting(variables)
