"""The report's threads, each with one merged stack."""

from __future__ import annotations

from collections.abc import Hashable

from crashguard.collect.merge import Item
from crashguard.collect.signals import signal_name
from crashguard.collect.stacks import Stacks
from crashguard.facts import Facts
from crashguard.report.blank import blank_thread, python_frame
from crashguard.report.types import Frame, Thread
from crashguard.sources.record import (
    NativeStack,
    PythonStack,
    RawNativeFrame,
    RawPythonFrame,
    RawThread,
    Record,
)
from crashguard.target.process import LiveFrame, Target

_WATCHDOG = "crashguard-dog"
_NO_FRAMES = NativeStack([], 0, 0)


def add_threads(facts: Facts, record: Record, target: Target) -> None:
    report, incident = facts.report, record.incident
    stacks = Stacks(record, target)
    raws = {incident.thread: RawThread(incident.thread, incident.ident, True, 0, {}, "")} | record.threads
    pythons = _python_stacks_by_thread(record, raws)
    for native_id in pythons.keys() - raws.keys():
        raws[native_id] = RawThread(native_id, 0, False, 0, {}, "")
    first_with: dict[Hashable, int] = {}
    for raw in raws.values():
        if raw.name == _WATCHDOG:
            continue
        own = pythons.get(raw.id, [])
        thread = _thread(raw, own, record)
        thread["crashed"] = raw.id == incident.thread and report["kind"] in ("crash", "loader-error")
        items = stacks.merged(record.native_stacks.get(raw.id, _NO_FRAMES), own)
        if items and raw.id > 0 and (first := first_with.setdefault(_key(items), raw.id)) != raw.id:
            thread["same_as"] = first
        elif thread["crashed"] and report["kind"] == "loader-error":
            thread["frames"], thread["registers"] = _traceback(target), None
            first_with.clear()
        else:
            thread["frames"] = [stacks.frame(item) for item in items]
            target.python_frames += [
                LiveFrame(frame, thread, item.address, item.code)
                for item, frame in zip(items, thread["frames"], strict=True)
                if isinstance(item, RawPythonFrame) and frame["kind"] == "python" and item.code
            ]
        report["threads"].append(thread)


def _thread(raw: RawThread, pythons: list[PythonStack], record: Record) -> Thread:
    thread = blank_thread()
    thread["native_id"] = raw.id if raw.id > 0 else None
    thread["ident"] = raw.ident or (pythons[0].ident if pythons else None)
    thread["name"] = raw.name or None
    thread["registers"] = {name: hex(value) for name, value in raw.registers.items()} or None
    if record.facts.get("free_threaded") == "0" and (pythons or not record.may_lack("Python frames")):
        thread["holds_gil"] = any(stack.is_attached for stack in pythons)
    if not raw.is_still:
        thread["stopped"] = False
    if raw.fault:
        thread["signal"] = signal_name(raw.fault)
    return thread


def _python_stacks_by_thread(record: Record, raws: dict[int, RawThread]) -> dict[int, list[PythonStack]]:
    """A key below 0 stands for a thread whose id is not known."""
    by_ident = {raw.ident: raw.id for raw in raws.values() if raw.ident}
    are_all_listed = not record.may_lack("threads")
    found: dict[int, list[PythonStack]] = {}
    for stack in record.python_stacks:
        owner = by_ident.get(stack.ident)
        if owner is None and stack.native_id in raws and not raws[stack.native_id].ident:
            owner = stack.native_id
        # Otherwise its thread has ended, or stayed behind at a fork.
        if owner is None and stack.frames and not are_all_listed:
            owner = stack.native_id or -1 - len(found)
        if owner is not None:
            found.setdefault(owner, []).append(stack)
    return found


def _key(items: list[Item]) -> Hashable:
    return tuple(
        item.address if isinstance(item, RawNativeFrame) else (item,) if isinstance(item, int) else item[2:]
        for item in items
    )


def _traceback(target: Target) -> list[Frame]:
    frames: list[Frame] = []
    for entry in target.details.get("traceback", ()):
        match entry:
            case (str(function), str() | None as qualname, str(file), int() | None as line):
                frames.append(
                    python_frame(function, file, line if line and line > 0 else None) | {"qualname": qualname}
                )
    return frames
