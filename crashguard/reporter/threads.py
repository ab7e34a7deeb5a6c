"""The report's threads, each with one merged stack."""

from __future__ import annotations

import os
from collections.abc import Hashable

from crashguard.collect.address_space import ModuleIndex
from crashguard.collect.record import (
    NativeStack,
    PythonStack,
    RawNativeFrame,
    RawPythonFrame,
    RawThread,
    Record,
)
from crashguard.collect.scene import LiveFrame, Scene
from crashguard.collect.signals import signal_name
from crashguard.facts import Facts
from crashguard.report.blank import blank_native_frame, blank_thread, python_frame
from crashguard.report.types import Frame, NativeFrame, PythonFrame, Thread, Trust
from crashguard.reporter.merge import Item, merge

SIGNAL_FRAME = "<signal handler called>"

_TRUSTS: tuple[Trust, ...] = ("context", "cfi", "frame-pointer", "scan")
_WATCHDOG = "crashguard-dog"
_OWN_LIBRARIES = ("_crashguard_native.", "libcrashguard_shim.")
_OWN_CALLERS = ("/crashguard/_live.py", "/crashguard/__init__.py")
_NO_FRAMES = NativeStack([], 0, 0)


class Stacks:
    """Turns raw frames into a report's."""

    def __init__(self, record: Record, scene: Scene) -> None:
        self._record = record
        self._modules = ModuleIndex(scene.modules)
        self._interpreter = self._modules.containing(record.interpreter.get("interpreter_code", 0))
        self._library_names: dict[int, str] = {}

    def merged(self, native: NativeStack, pythons: list[PythonStack]) -> list[Item]:
        items = merge(native, pythons, self._is_in_interpreter)
        return self._without_stale(self._without_own(items))

    def frame(self, item: Item) -> Frame:
        if isinstance(item, int):
            return {"kind": "gap", "omitted": item}
        return self._native(item) if isinstance(item, RawNativeFrame) else self._python(item)

    def _native(self, raw: RawNativeFrame) -> NativeFrame:
        frame = blank_native_frame()
        frame["address"], frame["trust"] = hex(raw.address), _TRUSTS[raw.trust]
        if raw.is_signal_frame:
            frame["function"] = SIGNAL_FRAME
        if (module := self._modules.containing(raw.address)) and raw.address >= module.bias:
            frame["library"], frame["offset"] = module.path, hex(raw.address - module.bias)
            if module.bias < raw.function <= raw.address:
                frame["function_offset"] = hex(raw.function - module.bias)
        return frame

    def _python(self, raw: RawPythonFrame) -> PythonFrame:
        place = self._record.places.get((raw.code, raw.offset))
        if place is None:
            return python_frame(None, None, None)
        frame = python_frame(place.function, place.file, place.line)
        frame["qualname"] = place.qualname
        return frame

    def _is_in_interpreter(self, address: int) -> bool:
        return self._interpreter is None or self._modules.containing(address) is self._interpreter

    def _library_name(self, item: Item) -> str:
        if not isinstance(item, RawNativeFrame):
            return ""
        if item.address not in self._library_names:
            module = self._modules.containing(item.address)
            self._library_names[item.address] = os.path.basename(module.path) if module else ""
        return self._library_names[item.address]

    def _without_own(self, items: list[Item]) -> list[Item]:
        """Leave out our hooks, and the way from `snapshot()` to the capture. A fault of our own stays."""
        start = 0
        if items and self._library_name(items[0]).startswith(_OWN_LIBRARIES) and not self._record.signal:
            for index, item in enumerate(items):
                if isinstance(item, RawPythonFrame):
                    start = index
                    if not (self._python(item)["file"] or "").endswith(_OWN_CALLERS):
                        break
        rest = items[start + 1 :]
        return items[start : start + 1] + [
            i for i in rest if not self._library_name(i).startswith(_OWN_LIBRARIES)
        ]

    def _without_stale(self, items: list[Item]) -> list[Item]:
        """Beyond a greenlet's start lie frames of its parent, which may have returned long ago."""
        is_in_greenlet = False
        last_python = max((i for i, item in enumerate(items) if isinstance(item, RawPythonFrame)), default=0)
        for index in range(last_python, len(items)):
            if self._library_name(items[index]).startswith("_greenlet."):
                is_in_greenlet = True
            elif is_in_greenlet:
                return items[:index]
        return items


def add_threads(facts: Facts, record: Record, scene: Scene) -> None:
    report, incident = facts.report, record.incident
    stacks = Stacks(record, scene)
    raws = {incident.thread: RawThread(incident.thread, incident.ident, True, 0, {}, "")} | record.threads
    pythons = _python_stacks_by_thread(facts, record, raws)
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
            thread["frames"], thread["registers"] = _traceback(scene), None
            first_with.clear()
        else:
            thread["frames"] = [stacks.frame(item) for item in items]
            scene.python_frames += [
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
    if record.facts.get("free_threaded") == "0" and (pythons or _has_all_python_stacks(record)):
        thread["holds_gil"] = any(stack.is_attached for stack in pythons)
    if not raw.is_still:
        thread["stopped"] = False
    if raw.fault:
        thread["signal"] = signal_name(raw.fault)
    return thread


def _has_all_python_stacks(record: Record) -> bool:
    return not any("Python frames" in step or step == "record" for step, _ in record.problems)


def _python_stacks_by_thread(
    facts: Facts, record: Record, raws: dict[int, RawThread]
) -> dict[int, list[PythonStack]]:
    """A key below 0 stands for a thread whose id is not known."""
    by_ident = {raw.ident: raw.id for raw in raws.values() if raw.ident}
    unanswered = [raw.id for raw in raws.values() if not raw.ident]
    by_stack = {facts.maps.containing(_stack_pointer(record, id)): id for id in unanswered}
    are_all_listed = not any("threads" in step or step == "record" for step, _ in record.problems)
    found: dict[int, list[PythonStack]] = {}
    for stack in record.python_stacks:
        owner = by_ident.get(stack.ident)
        if owner is None and stack.native_id in raws and not raws[stack.native_id].ident:
            owner = stack.native_id
        if owner is None and not stack.native_id and stack.frames:
            region = facts.maps.containing(stack.frames[0].mark)
            owner = by_stack.get(region) if region else None
        # Otherwise its thread has ended, or stayed behind at a fork.
        if owner is None and stack.frames and (not are_all_listed or (unanswered and not stack.native_id)):
            owner = stack.native_id or -1 - len(found)
        if owner is not None:
            found.setdefault(owner, []).append(stack)
    return found


def _stack_pointer(record: Record, thread: int) -> int:
    frames = record.native_stacks.get(thread, _NO_FRAMES).frames
    return frames[0].stack_pointer if frames else 0


def _key(items: list[Item]) -> Hashable:
    return tuple(
        item.address if isinstance(item, RawNativeFrame) else (item,) if isinstance(item, int) else item[2:]
        for item in items
    )


def _traceback(scene: Scene) -> list[Frame]:
    frames: list[Frame] = []
    for entry in scene.details.get("traceback", ()):
        match entry:
            case (str(function), str() | None as qualname, str(file), int() | None as line):
                frames.append(
                    python_frame(function, file, line if line and line > 0 else None) | {"qualname": qualname}
                )
    return frames
