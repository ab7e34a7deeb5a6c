"""The objects that each of several Python threads is at work on."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator

from crashguard.collect.fault import uses
from crashguard.facts import Facts
from crashguard.facts.sharing import Touch
from crashguard.report.roles import frames_of, innermost_native_run, is_significant, is_users_own
from crashguard.report.types import Thread
from crashguard.target.memory import UnreadableError
from crashguard.target.objects import attributes
from crashguard.target.objects.handles import may_be_handle, native_pointers
from crashguard.target.objects.heap import Heap, Object, heap_of
from crashguard.target.process import Target

MAX_THREADS = 32
MAX_OWN_FRAMES = 2
MAX_PARTS = 32
MAX_WARNINGS = 3
MAX_WARNING = 300


def add_touches(facts: Facts, target: Target) -> None:
    lines = [line for line in target.stderr.splitlines()[1:] if len(line) <= MAX_WARNING and "thread" in line]
    facts.warnings = list(dict.fromkeys(reversed(lines)))[:MAX_WARNINGS]
    in_python = {stack.ident for stack in target.threads.python_stacks if stack.frames}
    threads = [thread for thread in facts.report["threads"] if thread["ident"] in in_python]
    if len(threads) < 2 or not (heap := heap_of(target)):
        return
    threads.sort(key=lambda thread: (not thread["crashed"], not _is_in_library(thread, facts)))
    for thread in threads[:MAX_THREADS]:
        facts.touches[thread["native_id"] or 0] = list(_touches(thread, facts, target, heap))


def _is_in_library(thread: Thread, facts: Facts) -> bool:
    run = innermost_native_run(frames_of(thread, facts.report))
    return any(is_significant(frame, facts.report) for frame in run)


def _touches(thread: Thread, facts: Facts, target: Target, heap: Heap) -> Iterator[Touch]:
    """Of what it did earlier, only the last thing with each object: one that was closed may be open again."""
    current = uses.current_uses(uses.working_frames(thread, facts, target), heap)
    own = [live for live in uses.live_frames(thread, facts, target) if is_users_own(live.frame)]
    earlier = [use for live in own[:MAX_OWN_FRAMES] for use in uses.earlier_uses(live, heap) if use.call]
    seen = set()
    for index, use in enumerate([*current, *earlier]):
        value = heap.object_or_none(use.address)
        if value and (use.address not in seen or (use.call and index < len(current))) and _is_native(value):
            seen.update([use.address] if use.name or use.call else [])
            types = tuple(each.name for each in value.type.lineage())
            is_method = use.is_receiver and not _is_python_method(value, use.call or "")
            # Images and widgets have a `resize` that moves nothing.
            releases = use.releases and (use.call != "resize" or value.is_a("numpy.ndarray", "mmap.mmap"))
            details = use.place, use.call, is_method, releases, index < len(current)
            yield Touch(use.address, use.name, types, _parts(value), *details)


def _is_native(value: Object) -> bool:
    """Whether it has C fields, or is a Python class around a bare pointer."""
    if not may_be_handle(value):
        return False
    layout = value.heap.layout
    plain = layout.object_head + 2 * value.heap.word  # With __dict__ and __weakref__.
    if value.type.layouts != {"object"} or value.type.basic_size > plain:
        return True
    parts = filter(None, map(value.heap.object_or_none, _parts(value)))
    return any(re.match(r"LP_|c_void_p|_?CData|PyCapsule|SwigPyObject", part.type.name) for part in parts)


def _parts(value: Object) -> frozenset[int]:
    found = set(native_pointers(value))
    with contextlib.suppress(UnreadableError):
        found.update(address for _, address in attributes.dict_entries(value, MAX_PARTS))
    return frozenset(found)


def _is_python_method(value: Object, name: str) -> bool:
    for each in value.type.lineage():
        with contextlib.suppress(UnreadableError):
            return attributes.attribute(value.heap.object_at(each.address), name).is_a("function")
    return False
