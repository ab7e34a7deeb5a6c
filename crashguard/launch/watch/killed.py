"""The report of a process that SIGKILL ended, from what its parent saw."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from pathlib import Path
from typing import NamedTuple

from crashguard.collect import message
from crashguard.collect.environment import relevant
from crashguard.collect.role import role_of
from crashguard.collect.system import describe_system
from crashguard.diagnosis import diagnose
from crashguard.facts import Facts, Kill
from crashguard.render.output import render_output
from crashguard.report.blank import blank_report
from crashguard.report.fingerprint import identify
from crashguard.report.secrets import scrub_report
from crashguard.report.size import fit
from crashguard.report.types import ReportData
from crashguard.report.words import byte_size
from crashguard.reporter.steps import OutOfTime, time_limit
from crashguard.runtime import settings
from crashguard.store.folder import save
from crashguard.store.retention import enforce_cap
from crashguard.target.process import Target

SECONDS_TO_STORE = 3.0


class Death(NamedTuple):
    pid: int | None  # None: the victim was a process that the command started.
    command: list[str]
    env: dict[str, str]
    uptime: float
    peak_memory: int
    memory_limit: int | None
    oom_kills: int | None
    stderr: str
    is_stdout_buffered: bool | None


def report_death(death: Death) -> str:
    """Store the report, and return what is to be printed. No failure here may change how the watcher ends."""
    try:
        with time_limit(settings.DEFAULT_TIMEOUT):  # It warns of a bad variable.
            options = settings.current()
        with time_limit(options["report_timeout"]):
            report = _build(death)
        path = _store(report, Path(options["directory"]), min(options["report_timeout"], SECONDS_TO_STORE))
        return "".join(render_output(report, path, options["output"], 2))
    except OutOfTime:
        failure = "ran out of time"
    except Exception as error:
        failure = f"failed with {error!r}"
    return f"crashguard: the program was killed by SIGKILL, and its report {failure}\n"


def _build(death: Death) -> ReportData:
    report = blank_report("killed")
    report["signal"] = {"name": "SIGKILL", "code": None, "address": None}
    report["message"] = message.fatal_line(death.stderr) or None
    report["process"] = {
        "pid": death.pid,
        "parent": {"pid": os.getpid(), "command": sys.orig_argv} if death.pid else None,
        "command": death.command,
        "role": role_of(death.command, Target(variables=death.env)),
        "user": death.env.get("USER") or death.env.get("LOGNAME"),
        "home": death.env.get("HOME"),
        "uptime": round(death.uptime, 2),
        "memory": {"peak": death.peak_memory, "cgroup_limit": death.memory_limit},
        "stdout_buffered": death.is_stdout_buffered,
    }
    with contextlib.suppress(OSError):
        report["process"]["working_directory"] = os.getcwd()
    if death.command[0] == sys.executable:
        report["python"] = {"version": sys.version.split()[0], "executable": sys.executable}
    report["system"], report["environment"] = describe_system(), relevant(death.env)
    if death.pid is None:
        reason = "the command ended with status 137, so the victim was a process that it started"
        report["problems"].append({"step": "process", "reason": reason})
    diagnose(Facts(report, kill=Kill(death.oom_kills)))
    if not death.oom_kills:  # Else the finding tells all this.
        report["message"] = "\n".join(filter(None, [report["message"], *_memory_facts(death)]))
    scrub_report(report)
    identify(report)  # The signature quotes the command.
    fit(report)
    return report


def _memory_facts(death: Death) -> list[str]:
    limit = f"a cgroup limit of {byte_size(death.memory_limit)}" if death.memory_limit else "no known limit"
    return [
        "No count of the kernel's memory kills can be read here, so the sender is unknown."
        if death.oom_kills is None
        else "Its cgroup counted no memory kill by the kernel at the time.",
        f"It used {byte_size(death.peak_memory)} at its peak, with {limit}.",
    ]


def _store(report: ReportData, folder: Path, seconds: float) -> Path | None:
    """In a thread, since no signal but a fatal one ends a wait for NFS."""
    results: list[Path | OSError] = []

    def store() -> None:
        try:
            results.append(path := save(report, folder))
            enforce_cap(folder, path)
        except OSError as error:
            results.append(error)

    thread = threading.Thread(target=store, daemon=True)
    thread.start()
    thread.join(seconds)
    if results and isinstance(results[0], Path):
        return results[0]
    errors = [each.strerror for each in results if isinstance(each, OSError)]
    reason = errors[0] if errors else f"no answer in {seconds:g} s"
    report["problems"].append({"step": "store", "reason": f"{folder}: {reason}"})
    return None
