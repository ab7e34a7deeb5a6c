"""Store and word the report of a program that SIGKILL ended."""

from pathlib import Path

from crashguard.render.text import render_output
from crashguard.report.lost import STORE_STEP
from crashguard.report.types import ReportData
from crashguard.reporter.finish import finish
from crashguard.reporter.steps import OnThread, OutOfTime, time_limit
from crashguard.runtime import settings
from crashguard.sources.kill import Death, add_memory_use, facts_of
from crashguard.store.folder import save
from crashguard.store.retention import enforce_cap

SECONDS_TO_STORE = 3.0


def report_death(death: Death) -> str:
    """Store the report, and return what is to be printed. No failure here may change how the watcher ends."""
    try:
        with time_limit(settings.DEFAULT_TIMEOUT):  # It warns of a bad variable.
            options = settings.current()
        with time_limit(options["report_timeout"]):
            facts = facts_of(death)
            report = finish(facts, after_diagnosis=lambda: add_memory_use(facts.report, death))
        path = _store(report, Path(options["directory"]), min(options["report_timeout"], SECONDS_TO_STORE))
        return "".join(render_output(report, path, options["output"], 2))
    except OutOfTime:
        failure = "ran out of time"
    except Exception as error:
        failure = f"failed with {error!r}"
    return f"crashguard: the program was killed by SIGKILL, and its report {failure}\n"


def _store(report: ReportData, folder: Path, seconds: float) -> Path | None:
    stored: list[Path] = []

    def store() -> None:
        stored.append(save(report, folder))
        enforce_cap(folder, stored[0])

    storing = OnThread(store)
    reason = storing.failure if storing.ends_within(seconds) else f"no answer in {seconds:g} s"
    if stored:
        return stored[0]
    report["problems"].append({"step": STORE_STEP, "reason": f"{folder}: {reason}"})
    return None
