"""The words and tables that every view shares. Nothing here is escaped yet."""

from __future__ import annotations

import shlex

from crashguard.report.types import Finding, Library, Local, ReportData
from crashguard.report.words import byte_size, clipped

Table = list[tuple[str, str]]

_KINDS = {"loader-error": "a library failed to load", "hang": "hang", "snapshot": "snapshot"}


def when(time: str | None) -> str | None:
    """Reading a report brings its times into UTC. What is left over is no time, and is not called one."""
    return time and (f"{time[:19].replace('T', ' ')} UTC" if time.endswith("Z") else clipped(time, 40))


def event(report: ReportData) -> str:
    """What happened, as in `SIGSEGV at address 0x8`."""
    signal, kind = report["signal"], report["kind"]
    if signal is None:
        return _KINDS.get(kind, kind)
    if kind != "crash":
        return f"{_KINDS.get(kind, kind)} {'by' if kind == 'killed' else 'on'} {signal['name']}"
    is_access = signal["name"] in ("SIGSEGV", "SIGBUS") and signal["address"]
    return f"{signal['name']} at address {signal['address']}" if is_access else signal["name"]


def cause_label(finding: Finding) -> str:
    return {"high": "Cause", "medium": "Likely cause"}.get(finding["confidence"], "Possible cause")


def library_notes(library: Library) -> list[str]:
    """How the library was built, where the report says."""
    return [*library.get("compilers", ()), *filter(None, [library.get("abi")])]


def local_text(local: Local) -> str:
    """What is known of a local, as in `ndarray float64 (3, 4)` or `list, length 3`."""
    words = [local["type"] or "?", local.get("dtype")]
    if local["shape"] is not None:
        words.append(str(tuple(local["shape"])))
    text = " ".join(filter(None, words))
    if local["value"] is not None:
        return (
            local["value"]
            if text in ("int", "float", "bool", "str", "NoneType")
            else f"{text}: {local['value']}"
        )
    return f"{text}, length {local['length']:,}" if "length" in local and local["shape"] is None else text


def command_line(report: ReportData) -> str | None:
    return shlex.join(report["process"].get("command") or ()) or None


def circumstances(report: ReportData) -> list[str]:
    """States of the process that bear on any crash."""
    states = {
        "the interpreter was shutting down": report["python"].get("finalizing"),
        "in a forked child": report["process"].get("forked"),
        "read from a log": report["origin"] == "log",
    }
    return [text for text, holds in states.items() if holds]


def process_table(report: ReportData) -> Table:
    process, signal = report["process"], report["signal"]
    parent, memory = process.get("parent"), process.get("memory") or {}
    uptime = process.get("uptime")
    sizes = (f"{name.replace('_', ' ')} {byte_size(n)}" for name, n in memory.items() if isinstance(n, int))
    limits = (
        f"{name} {limit['soft']:,}"
        for name, limit in (process.get("limits") or {}).items()
        if limit["soft"] is not None
    )
    return _known(
        ("Signal", signal and _joined(signal["name"], signal["code"], signal["address"])),
        ("Time", when(report["time"])),
        ("Command", command_line(report)),
        ("Process", _joined(process.get("pid"), process.get("role"), *circumstances(report))),
        ("Parent", parent and _joined(parent["pid"], shlex.join(parent["command"] or ()))),
        ("Folder", process.get("working_directory")),
        ("Uptime", None if uptime is None else f"{uptime:,.1f} s"),
        ("Memory", _joined(*sizes)),
        ("Limits", _joined(*limits)),
        ("Allocator", process.get("allocator")),
    )


def system_table(report: ReportData) -> Table:
    python, system = report["python"], report["system"]
    threading = "free-threaded" if python.get("free_threaded") else None
    return _known(
        ("Python", _joined(python.get("version"), threading, python.get("build"))),
        ("Executable", python.get("executable")),
        ("System", _joined(system.get("os"), system.get("kernel"), system.get("libc"))),
        ("Host", _joined(system.get("host"), system.get("container"))),
        ("CPU", _joined(system.get("architecture"), system.get("cpu"))),
        ("CPU features", " ".join(system.get("cpu_features") or ())),
        ("GPU driver", system.get("gpu_driver")),
    )


def environment_table(report: ReportData) -> Table:
    return [(name, "(not set)" if value is None else value) for name, value in report["environment"].items()]


def breadcrumb_table(report: ReportData) -> Table:
    return [((crumb["time"] or "")[11:23], crumb["text"]) for crumb in report["breadcrumbs"]]


def problem_table(report: ReportData) -> Table:
    return [(problem["step"], problem["reason"]) for problem in report["problems"]]


def _joined(*parts: object) -> str:
    return ", ".join(str(part) for part in parts if part)


def _known(*rows: tuple[str, str | None]) -> Table:
    return [(name, value) for name, value in rows if value]
