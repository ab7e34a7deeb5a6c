"""Make one report from all the runs."""

import os
import re
from collections.abc import Container

from crashguard.collect.environment import relevant
from crashguard.experiments.change import Verdict
from crashguard.experiments.lab import Arm, Lab, Outcome
from crashguard.facts import Facts
from crashguard.launch import RUN_VARIABLE
from crashguard.report.code import cause_of
from crashguard.report.findings import level_of, precedence
from crashguard.report.secret_names import looks_secret, may_be_secret, suspicion
from crashguard.report.secrets import REMOVED, SHORTEST_ECHO, rewrite_alike, scrub
from crashguard.report.types import Experiment, Finding, ReportData
from crashguard.report.words import WHY_COMMAND, counted
from crashguard.reporter.finish import finish
from crashguard.runtime import trial

_SENTENCE = r"(?:`[^`]*`|[^.`]|[.`](?!\s|$))+(?:[.`]\s*|$)"


def conclude(lab: Lab, verdicts: list[Verdict], cut_short: str | None) -> ReportData:
    """`verdicts` has the deepest first."""
    report = next((each.report for each in verdicts if each.report), None) or lab.clues.report
    found = [each.finding for each in verdicts]
    rest = sorted(
        (f for f in report["findings"] if all(f["id"] != each["id"] for each in found)), key=precedence
    )
    report["findings"] = [*found, *rest]
    for finding in report["findings"]:
        finding["advice"] = _still_true(finding["advice"])
    if report["findings"] and not verdicts:
        _say_what_is_known(report["findings"][0], lab, cut_short, has_cause(report))
    report["experiments"] = _table(lab)
    report["cure"] = next((each.cure for each in verdicts if each.cure), None)
    for name in (trial.VARIABLE, RUN_VARIABLE, "CRASHGUARD_DIR"):
        report["environment"].pop(name, None)
    effective = (arm.change for arm in lab.arms.values() if arm.is_cure or arm.hides)
    secrets = _secrets(lab, {name for change in effective for name in change.variables})
    rewrite_alike(report, lambda text: _without(text, secrets))
    return finish(Facts(report), was_finished=True)


def has_cause(report: ReportData) -> bool:
    return bool((first := cause_of(report)) and level_of(first) == "cause")


def without_secrets(text: str, lab: Lab) -> str:
    """For the program's words, before it is known which variable it fails on."""
    return scrub(_without(text, _secrets(lab, lab.runner.variables)))


def _secrets(lab: Lab, suspects: Container[str]) -> list[str]:
    """A program that fails on a variable may well quote its value, with no name beside it."""
    given = lab.runner.variables
    shown = relevant(given)  # In any report.

    def is_secret(name: str, value: str) -> bool:
        is_doubtful = suspicion(name) or (name in suspects and name not in shown)
        return looks_secret(name) or bool(is_doubtful and may_be_secret(value))

    values = (
        value for name, value in given.items() if len(value) >= SHORTEST_ECHO and is_secret(name, value)
    )
    return sorted((value for value in values if not os.path.exists(value)), key=len, reverse=True)


def _without(text: str, secrets: list[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, REMOVED)
    return text


def _still_true(advice: str | None) -> str | None:
    """Less the advice to do what has now been done."""
    if not advice or WHY_COMMAND not in advice:
        return advice
    return "".join(each for each in re.findall(_SENTENCE, advice) if WHY_COMMAND not in each).strip() or None


def _say_what_is_known(finding: Finding, lab: Lab, cut_short: str | None, is_cause: bool) -> None:
    arms = [arm for arm in lab.arms.values() if not arm.is_step and arm.runs]
    if hiding := [arm.change.label for arm in arms if arm.hides]:
        finding["evidence"].insert(0, f"These only hide the failure, and are no cure: {'; '.join(hiding)}.")
    if is_cause:
        return
    if ruled_out := [arm.change.label for arm in arms if arm.outcome is Outcome.SAME]:
        finding["evidence"].insert(0, f"It still failed with each of these: {'; '.join(ruled_out)}.")
    if cut_short:
        step = f"No experiment had found the cause when {cut_short}."
    elif lab.tries_versions or not any(
        each["package"] for each in lab.clues.report["libraries"] if each["path"] in lab.clues.suspects
    ):
        step = "No experiment found the cause. `crashguard issue` prepares a bug report that lists them."
    else:
        step = "No experiment found the cause. Add `--try-versions`, or file a bug with `crashguard issue`."
    finding["advice"] = " ".join(filter(None, [finding["advice"], step]))


def _table(lab: Lab) -> list[Experiment]:
    arms = [arm for arm in lab.arms.values() if arm.runs]
    rows = [_row(arm, lab) for arm in (lab.plain, *arms) if not arm.is_step]
    if steps := [arm.count for arm in arms if arm.is_step]:
        runs, failures = map(sum, zip(*steps, strict=True))
        change = f"{counted(len(steps), 'step')} to narrow and check"
        rows.append({"change": change, "runs": runs, "failures": failures})
    return rows


def _row(arm: Arm, lab: Lab) -> Experiment:
    row: Experiment = {"change": arm.change.label, "runs": len(arm.runs), "failures": arm.count.failures}
    is_open = arm is not lab.plain and arm.outcome is Outcome.PASSED and not (arm.is_cure or arm.is_probe)
    if note := arm.note or "not confirmed" * is_open:
        row["note"] = note
    return row
