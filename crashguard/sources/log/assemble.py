"""Turn what a log said into a report, and into the facts that rules read. What it did not say stays null."""

import re
from collections.abc import Iterable

from crashguard.facts import SIGNAL_FRAME, Facts
from crashguard.facts.memory import MemoryMap
from crashguard.report.blank import blank_report, blank_thread
from crashguard.report.roles import all_stacks, is_c_library
from crashguard.report.types import Frame, Library, NativeFrame, ReportData, Thread
from crashguard.sources.log.incident import Incident, Stack
from crashguard.symbols.demangle import demangle, without_arguments

MAX_HANDLER_FRAMES = 8
FAULTHANDLER_FRAMES = 4
_FIXED_EXECUTABLE_BASES = (0x10000, 0x400000, 0x8048000)  # Where linkers put code that is not relocated.

_TRAMPOLINES = ("__restore_rt", "__kernel_rt_sigreturn")
_THREAD_ROOTS = re.compile(r"__libc_start_main|_*clone")
_RAISES = re.compile(r"raise|kill|abort")
_PYTHON_VERSION = re.compile(r"/(?:lib)?python(\d\.\d+)(?=[/.t]|m\.)")


def facts_of(incident: Incident) -> Facts:
    report = blank_report(incident.kind or "crash")
    report["origin"] = "log"
    report["message"] = "\n".join(incident.message) or None
    if incident.signal:
        address = None if incident.fault_address is None else hex(incident.fault_address)
        report["signal"] = {"name": incident.signal, "code": None, "address": address}
    if incident.native or incident.python:
        report["threads"].append(_main_thread(incident, report))
    report["threads"] += [_thread(stack) for stack in incident.others]
    if incident.lost_threads:
        reason = f"{incident.lost_threads} more threads were left out"
        report["problems"].append({"step": "threads", "reason": reason})
    maps = MemoryMap(incident.regions)
    report["memory_map"] = maps.mappings()
    _place_frames(report, maps, MemoryMap(incident.code_ranges))
    report["process"]["pid"] = incident.pid
    report["python"] = {"version": _python_version(report), "finalizing": incident.finalizing}
    facts = Facts(report, maps)
    top = facts.frames[0] if facts.frames else None
    if top and top["kind"] == "native" and top["trust"] == "context" and top["address"]:
        facts.program_counter = int(top["address"], 16)
    return facts


def _thread(stack: Stack) -> Thread:
    thread = blank_thread()
    thread["native_id"], thread["ident"], thread["name"] = stack.native_id, stack.ident, stack.name
    thread["frames"] = stack.frames
    return thread


def _main_thread(incident: Incident, report: ReportData) -> Thread:
    """The thread that the log is about, with its native and Python frames in one list."""
    python, native = _thread(incident.python or Stack()), _thread(incident.native or Stack())
    thread = python if incident.python else native
    thread["crashed"] = report["kind"] in ("crash", "loader-error")
    frames = native["frames"] if _printed_by_check(incident) else _without_handler(native["frames"])
    calls = [i for i, frame in enumerate(frames) if _function(frame).startswith("_PyEval_EvalFrame")]
    if python["frames"] and frames and len(calls) != 1:
        reason = "the log lists Python and native frames apart, so the Python frames are shown together"
        report["problems"].append({"step": "merge", "reason": reason})
    at = calls[0] if calls else len(frames)
    thread["frames"] = frames[:at] + python["frames"] + frames[at:]
    return thread


def _printed_by_check(incident: Incident) -> bool:
    """Whether the backtrace comes from the failed check that wrote the message, and so from no handler."""
    top = _native(incident.native.frames[:1] if incident.native else [])
    if not (incident.message and top) or top[0]["trust"] == "context":
        return False
    return is_c_library(top[0]["library"]) or not incident.signal


def _function(frame: Frame) -> str:
    return (frame["function"] or "") if frame["kind"] == "native" else ""


def _without_handler(frames: list[Frame]) -> list[Frame]:
    """A backtrace that a signal handler took starts with that handler, which is not where the fault is."""
    natives = _native(frames)
    for index, interrupted in enumerate(natives[1:], 1):
        if _returns_from_handler(natives[:index], natives[index:]):
            interrupted["trust"] = "context"
            return frames[frames.index(interrupted, index) :]
    if natives and natives[0]["function"] == "_Py_DumpStack" and len(natives) <= FAULTHANDLER_FRAMES:
        return []  # It could not unwind past its own handler, as after a call to nowhere.
    return frames


def _returns_from_handler(inner: list[NativeFrame], outer: list[NativeFrame]) -> bool:
    """Whether the last of the inner frames is the one that the kernel makes for a signal handler."""
    *handler, frame = inner
    if frame["function"] == SIGNAL_FRAME:  # If the handler raised nothing, the crash is in the handler.
        return any(_RAISES.search(_function(called)) for called in handler)
    if frame["function"] in _TRAMPOLINES:
        return True
    # glibc does not export its trampoline, but on x86-64 it aligns it to 16 bytes.
    return (
        len(handler) < MAX_HANDLER_FRAMES
        and is_c_library(frame["library"])
        and frame["function"] in (None, "killpg")
        and (frame["address"] or "").endswith("0")
        and not any(is_c_library(called["library"]) for called in handler)
        and not _THREAD_ROOTS.match(_function(outer[0]))
        and any(not is_c_library(caller["library"]) for caller in outer[:-1] or outer)
    )


def _native(frames: Iterable[Frame]) -> list[NativeFrame]:
    return [frame for frame in frames if frame["kind"] == "native"]


def _place_frames(report: ReportData, maps: MemoryMap, code_ranges: MemoryMap) -> None:
    """Give frames their libraries and offsets where the log allows, and list the libraries."""
    frames = _native(frame for stack in all_stacks(report) for frame in stack)
    libraries: dict[str, Library] = {}
    starts = {r.path: r.start for r in reversed(list(maps)) if r.is_file and r.file_offset == 0}
    for region in (*maps, *code_ranges):
        if region.path and "x" in region.permissions and not region.path.startswith("["):
            libraries.setdefault(region.path, _library(region.path, starts.get(region.path)))
    for frame in frames:
        frame["function"] = frame["function"] and without_arguments(demangle(frame["function"]))
        address = int(frame["address"] or "0", 16)
        mapped = maps.containing(address) or code_ranges.containing(address)
        if mapped and mapped.path and (mapped.is_file or not frame["library"]):
            frame["library"] = mapped.path  # The file itself, where the frame may name a link to it.
        if path := frame["library"]:
            library = libraries.setdefault(path, _library(path, None))
            if frame["offset"] and address >= int(frame["offset"], 16):
                library["base"] = library["base"] or hex(address - int(frame["offset"], 16))
    for frame in frames:
        base = libraries[frame["library"]]["base"] if frame["library"] else None
        if base and frame["address"] and not frame["offset"]:
            bias = 0 if int(base, 16) in _FIXED_EXECUTABLE_BASES else int(base, 16)
            offset = int(frame["address"], 16) - bias
            frame["offset"] = hex(offset) if offset >= 0 else None
    report["libraries"] = list(libraries.values())


def _library(path: str, base: int | None) -> Library:
    start = None if base is None else hex(base)
    return {"path": path, "base": start, "size": None, "build_id": None, "package": None}


def _python_version(report: ReportData) -> str | None:
    """The minor version, if every path that holds one agrees."""
    paths = [library["path"] for library in report["libraries"]]
    paths += [f["file"] or "" for stack in all_stacks(report) for f in stack if f["kind"] == "python"]
    versions = {version for path in paths for version in _PYTHON_VERSION.findall(path)}
    return versions.pop() if len(versions) == 1 else None
