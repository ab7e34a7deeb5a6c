"""The `process`, `python`, `system` and `environment` of a record's report."""

from __future__ import annotations

import os
import re
import sys

from crashguard.collect import cgroup
from crashguard.collect.address_space import ModuleIndex
from crashguard.collect.environment import parse_variables, relevant
from crashguard.collect.role import role_of
from crashguard.collect.system import describe_system, read_text
from crashguard.facts.memory import Module
from crashguard.report import roles
from crashguard.report.types import Limit, Memory, ReportData, System
from crashguard.sources.record import Record, path_of, text_of
from crashguard.target.process import Target

_TICKS_PER_SECOND = 100  # USER_HZ, on every CPU that we support.
_MAX_ENVIRONMENT = 4 << 20
_PARENT, _START_TIME, _ENVIRONMENT_START, _ENVIRONMENT_END = 4, 22, 50, 51  # Fields of /proc/PID/stat.
_LIMITS = {
    "stack size": "RLIMIT_STACK",
    "address space": "RLIMIT_AS",
    "data size": "RLIMIT_DATA",
    "core file size": "RLIMIT_CORE",
    "open files": "RLIMIT_NOFILE",
    "processes": "RLIMIT_NPROC",
    "locked memory": "RLIMIT_MEMLOCK",
}


def describe_process(report: ReportData, record: Record, target: Target) -> None:
    stat = _stat_fields(record)
    command = [text_of(word) for word in record.blob("cmdline").removesuffix(b"\0").split(b"\0")]
    is_whole = "process" not in record.lost
    if is_whole and record.blob("stat"):  # Else no variable is known to be unset.
        report["environment"] = relevant(target.variables)
    target.details["initial_variables"] = _initial_variables(stat, target)
    report["process"] |= {
        "parent": None,
        "command": command if any(command) else None,
        "role": role_of(command, target) if is_whole and "python-frames" not in record.lost else None,
        "user": record.facts.get("user"),
        "home": record.facts.get("home"),
        "working_directory": path_of(record.blob("cwd")) or None,
        "uptime": None,
        "memory": _memory(record, target),
        "limits": _limits(text_of(record.blob("limits"))),
        "allocator": _allocator(target.modules),
        "forked": record.incident.threads_at_fork > 0,
        "stdout_buffered": _flag(record.facts.get("stdout_buffered")),
    }
    if parent := stat.get(_PARENT):
        words = read_text(f"/proc/{parent}/cmdline").rstrip("\0") if target.memory else ""
        report["process"]["parent"] = {"pid": parent, "command": words.split("\0") if words else None}
    if _START_TIME in stat:
        uptime = record.incident.time_since_boot / 1e9 - stat[_START_TIME] / _TICKS_PER_SECOND
        report["process"]["uptime"] = round(uptime, 2) if uptime >= 0 else None


def describe_python(report: ReportData, record: Record, target: Target) -> None:
    interpreter = ModuleIndex(target.modules).containing(record.interpreter.get("interpreter_code", 0))
    report["python"] = {
        "version": record.facts.get("version"),
        "build": record.facts.get("build"),
        "executable": record.facts.get("executable"),
        "library": interpreter.path if interpreter else None,
        "stdlib": record.facts.get("stdlib"),
        "free_threaded": _flag(record.facts.get("free_threaded")),
        "finalizing": bool(record.interpreter["finalizing"]) if "finalizing" in record.interpreter else None,
    }


def describe_its_system(report: ReportData, record: Record, target: Target) -> None:
    """This machine's own facts are added only if the record was made on it."""
    host, kernel, machine = (text_of(record.blob(name)) or None for name in ("host", "kernel", "machine"))
    uses_musl = any("/ld-musl-" in module.path for module in target.modules)
    libc = record.facts.get("libc") or ("musl" if uses_musl else None)
    recorded: System = {"host": host, "kernel": kernel, "architecture": machine, "libc": libc}
    report["system"] = recorded
    if sys.platform == "linux" and record.was_made_here():
        report["system"] = describe_system() | recorded


def _flag(text: str | None) -> bool | None:
    return None if text is None else text == "1"


def _stat_fields(record: Record) -> dict[int, int]:
    after_name = record.blob("stat").rpartition(b") ")[2].split()
    return {number: int(word[:20]) for number, word in enumerate(after_name, start=3) if word.isdigit()}


def _initial_variables(stat: dict[int, int], target: Target) -> dict[str, str]:
    """The loader read its variables as the process started, and saw no later change."""
    start, end = stat.get(_ENVIRONMENT_START, 0), stat.get(_ENVIRONMENT_END, 0)
    if target.memory and 0 < end - start <= _MAX_ENVIRONMENT:
        block = target.memory.read_up_to(start, end - start)
        if b"=" in block.partition(b"\0")[0]:  # setproctitle writes over it.
            return parse_variables(block)
    return target.variables


def _memory(record: Record, target: Target) -> Memory:
    rows = re.findall(r"^(Vm\w+):\s*([0-9]{1,15}) kB", text_of(record.blob("status")), re.MULTILINE)
    sizes = {name: int(kibibytes) * 1024 for name, kibibytes in rows}
    return {
        "resident": sizes.get("VmRSS"),
        "peak": sizes.get("VmHWM"),
        "virtual": sizes.get("VmSize"),
        "cgroup_limit": cgroup.memory_limit(text_of(record.blob("cgroup"))) if target.memory else None,
    }


def _limits(table: str) -> dict[str, Limit] | None:
    value = r"(?:unlimited|([0-9]{1,20}))"
    return {
        _LIMITS[name]: {"soft": int(soft) if soft else None, "hard": int(hard) if hard else None}
        for name, soft, hard in re.findall(rf"^Max ([a-z ]+?)  +{value} +{value} ", table, re.MULTILINE)
        if name in _LIMITS
    } or None


def _allocator(modules: list[Module]) -> str | None:
    """Whose `malloc` the process uses: the first in load order."""
    for module in modules:
        name = os.path.basename(module.path)
        if name.startswith("libcrashguard_guard"):
            return "crashguard's guarded heap"
        if roles.is_allocator(name):
            return f"{re.split(r'[-._]', name)[0].removeprefix('lib')} ({name})"
        if name.startswith(("libc.so", "libc-2", "ld-musl-")):
            return "musl" if "musl" in name else "glibc"
    return None
