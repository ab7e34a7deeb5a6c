"""The one way from facts to a report, so that no source can forget a step or change their order."""

from __future__ import annotations

from collections.abc import Callable

from crashguard.facts import Facts
from crashguard.report.fingerprint import NameOf, identify
from crashguard.report.secrets import scrub, scrub_report
from crashguard.report.size import fit
from crashguard.report.types import ReportData
from crashguard.reporter.steps import Steps


def finish(
    facts: Facts,
    *,
    deadline: float | None = None,
    after_diagnosis: Callable[[], object] = lambda: None,
    name_of: NameOf | None = None,
    was_finished: bool = False,
) -> ReportData:
    """Diagnose, scrub, fingerprint and fit `facts.report`.

    Rules need the whole text, and quote it. A signature keeps too little of a text to show what in it is
    secret, and a hash of a secret can be guessed at. Cutting may drop what is hashed.
    A report that `was_finished` before, perhaps by an older release, keeps its findings and fingerprint.
    """
    report, steps = facts.report, Steps(facts.report, deadline)
    if not was_finished:
        steps.run("diagnosis", lambda: _diagnose(facts), "diagnosis")
    after_diagnosis()
    scrub_report(report)
    if not was_finished:
        scrubbed = len(report["problems"])
        steps.run("fingerprint", lambda: identify(report, name_of), is_optional=False)
        for problem in report["problems"][scrubbed:]:
            problem["reason"] = scrub(problem["reason"])
    report["signature"] = scrub(report["signature"])
    fit(report)
    return report


def _diagnose(facts: Facts) -> None:
    from crashguard.diagnosis import diagnose  # Within the step's time.

    diagnose(facts)
