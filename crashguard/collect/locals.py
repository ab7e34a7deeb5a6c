"""The variables of the Python frames that matter most."""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from crashguard.collect.stacks import frame_at
from crashguard.facts import Facts
from crashguard.report.blank import blank_thread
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
from crashguard.target.threads import Threads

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
    if not (heap := heap_of(target)):
        return
    threads, chosen = target.threads, list(_chosen_frames(facts.report, target.python_frames))
    still = [live for live in chosen if live.thread["native_id"] not in threads.moving]
    # Only once all are read, so that running out of time cannot leave a secret in the report.
    found = threads.copied_locals | _read(heap, still, target.locals)
    for live in chosen:
        live.frame["locals"] = found.get(live.address)


def copy_locals(heap: Heap, threads: Threads, setting: str) -> None:
    """Read those of the moving threads now, while they are held. Their source is not known yet."""
    chosen = []
    stacks = [stack for stack in threads.python_stacks if stack.native_id in threads.moving]
    for stack in sorted(stacks, key=lambda stack: not stack.is_attached)[:MAX_OTHER_THREADS]:
        places = ((raw, threads.places.get((raw.code, raw.offset))) for raw in stack.frames)
        frames = [LiveFrame(frame_at(at), blank_thread(), raw.address, raw.code) for raw, at in places if at]
        own = (live for live in frames[INNERMOST_FRAMES:] if is_users_own(live.frame))
        chosen += [*frames[:INNERMOST_FRAMES], *islice(own, INNERMOST_FRAMES)]
    threads.copied_locals = _read(heap, chosen, setting)


def _read(heap: Heap, frames: list[LiveFrame], setting: str | None) -> dict[int, list[Local]]:
    """By the frame's address."""
    values = Values() if setting == "values" else None
    variables, described = Variables(heap, values), {}
    for live in frames if setting in ("types", "values") else ():
        with contextlib.suppress(UnreadableError):
            described[live.address] = _locals_of(heap, live, variables)
    if values and described:
        values.withhold_environment(heap)
        for local in (local for found in described.values() for local in found):
            if local["value"] and values.holds_secret(local["value"]):
                local["value"] = None
                local.pop("length", None)
    return described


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
