"""A process that SIGKILL ended, as its parent saw it."""

import contextlib
import os
import sys
from typing import NamedTuple

from crashguard.collect import message
from crashguard.collect.environment import relevant
from crashguard.collect.role import role_of
from crashguard.collect.system import describe_system
from crashguard.facts import Facts, Kill
from crashguard.report.blank import blank_report
from crashguard.report.types import ReportData
from crashguard.report.words import byte_size
from crashguard.target.process import Target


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


def facts_of(death: Death) -> Facts:
    report = blank_report("killed")
    report["signal"] = {"name": "SIGKILL", "code": None, "address": None}
    report["message"] = message.fatal_line(death.stderr) or None
    report["process"] = {
        "pid": death.pid,
        "parent": {"pid": os.getpid(), "command": sys.orig_argv} if death.pid else None,
        "command": death.command,
        "role": role_of(Target(variables=death.env)),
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
    return Facts(report, kill=Kill(death.oom_kills))


def add_memory_use(report: ReportData, death: Death) -> None:
    """For after the diagnosis, since rules take the message for the program's own words."""
    if death.oom_kills:  # The finding tells all this.
        return
    limit = f"a cgroup limit of {byte_size(death.memory_limit)}" if death.memory_limit else "no known limit"
    count = (
        "No count of the kernel's memory kills can be read here, so the sender is unknown."
        if death.oom_kills is None
        else "Its cgroup counted no memory kill by the kernel at the time."
    )
    use = f"It used {byte_size(death.peak_memory)} at its peak, with {limit}."
    report["message"] = "\n".join(filter(None, [report["message"], count, use]))
