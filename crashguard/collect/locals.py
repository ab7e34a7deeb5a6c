"""The variables of the Python frames that matter most."""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from collections.abc import Iterator

from crashguard.facts import Facts
from crashguard.report.code import leading_thread
from crashguard.report.roles import is_users_own
from crashguard.report.types import Local, ReportData
from crashguard.target.memory import UnreadableError
from crashguard.target.objects import arrays, containers
from crashguard.target.objects.frames import RunningFrame
from crashguard.target.objects.heap import Heap, Object, heap_of
from crashguard.target.objects.values import Values
from crashguard.target.objects.variables import CODE_LAYOUTS, Variables
from crashguard.target.process import LiveFrame, Target

INNERMOST_FRAMES = 3
MAX_OWN_FRAMES = 12
MAX_TURNS = 2  # Frames of one function.
MAX_OTHER_THREADS = 8
MAX_VARIABLES = 40  # For each frame, as is the next.
MAX_MEMBERS = 24
MAX_GLOBALS = 16
MAX_GLOBALS_SEARCHED = 500

_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*")

Named = dict[str, Object | None]  # None for an object that is freed or damaged.


def collect(facts: Facts, target: Target) -> None:
    if target.locals not in ("types", "values") or not (heap := heap_of(target)):
        return
    values = Values() if target.locals == "values" else None
    variables = Variables(heap, values)
    described = []
    for live in _chosen_frames(facts.report, target.python_frames):
        with contextlib.suppress(UnreadableError):
            described.append((live.frame, _locals_of(heap, live, variables)))
    if values:
        values.withhold_environment(heap)
        for local in (local for _, found in described for local in found):
            if local["value"] and values.holds_secret(local["value"]):
                local["value"] = None
                local.pop("length", None)
    # Only now, so that running out of time cannot leave a secret in the report.
    for frame, found in described:
        frame["locals"] = found


def _chosen_frames(report: ReportData, frames: list[LiveFrame]) -> Iterator[LiveFrame]:
    """The leading thread's innermost frames and the user's own, then one of the user's for other threads."""
    leading = leading_thread(report)
    grouped = {thread["same_as"] for thread in report["threads"]} - {None}  # These frames stand for many.
    turns, innermost, own, others = Counter[int](), 0, 0, set[int]()
    for live in frames:
        if (live.frame["file"] or "").startswith(("<frozen importlib", "<frozen runpy")):
            continue
        if live.thread is leading:
            innermost += 1
            turns[live.code] += 1
            if turns[live.code] > MAX_TURNS:
                continue
            if innermost <= INNERMOST_FRAMES or (own < MAX_OWN_FRAMES and is_users_own(live.frame)):
                own += is_users_own(live.frame)
                yield live
        elif len(others) < MAX_OTHER_THREADS and id(live.thread) not in others and is_users_own(live.frame):
            others.add(id(live.thread))
            if live.thread["native_id"] not in grouped:
                yield live


def _locals_of(heap: Heap, live: LiveFrame, variables: Variables) -> list[Local]:
    frame, line = RunningFrame(heap, live), live.frame["source"] or ""
    on_line = dict.fromkeys(_NAME.findall(line))
    named: Named = {name: heap.object_or_none(address) for name, address in frame.variables().items()}
    with contextlib.suppress(UnreadableError):
        if namespace := frame.namespace():
            named = _chosen_globals(namespace, on_line) | named
        else:
            named |= _named_globals(frame, [name for name in frame.global_names() if name in on_line])
    ranked = sorted(named, key=lambda name: (name not in on_line, not _is_array(named[name])))
    kept = ranked[:MAX_VARIABLES]
    members: dict[str, list[Local]] = {}
    room = MAX_MEMBERS
    for name in kept:
        if (value := named[name]) and room > 0:
            members[name] = variables.inside(name, value, line)[:room]
            room -= len(members[name])
    return [
        local
        for name, value in named.items()
        if name in kept
        for local in (variables.describe(name, value), *members.get(name, ()))
    ]


def _is_array(value: Object | None) -> bool:
    return value is not None and value.is_a(*arrays.LAYOUTS)


def _is_data(value: Object | None) -> bool:
    return value is None or not value.is_a(*CODE_LAYOUTS)


def _chosen_globals(namespace: Object, on_line: dict[str, None]) -> Named:
    """Of a module's data: what its line names, then its arrays, then the newest names."""
    heap = namespace.heap
    found: Named = {}
    for key, address in containers.entries(namespace, MAX_GLOBALS_SEARCHED):
        value = heap.object_or_none(address)
        name = containers.key_text(heap, key) if _is_data(value) else None
        if name and name.isidentifier() and (name in on_line or not name.startswith("_")):
            found[name] = value
    newest_first = reversed(found)
    ranked = sorted(newest_first, key=lambda name: (name not in on_line, not _is_array(found[name])))
    return {name: value for name, value in found.items() if name in ranked[:MAX_GLOBALS]}


def _named_globals(frame: RunningFrame, names: list[str]) -> Named:
    if not names:
        return {}
    namespace = frame.globals()
    heap, entries = namespace.heap, containers.entries(namespace, MAX_GLOBALS_SEARCHED)
    addresses = {name: containers.find(heap, entries, name) for name in names}
    found = {name: heap.object_or_none(address) for name, address in addresses.items() if address}
    return {name: value for name, value in found.items() if _is_data(value)}
