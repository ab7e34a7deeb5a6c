"""The exception that a thread has raised, and neither passed on nor caught: its error indicator."""

from __future__ import annotations

import contextlib

from crashguard.collect.fault.stack import raw_frames, working_words
from crashguard.facts import Facts
from crashguard.report.types import PendingException
from crashguard.target.memory import UnreadableError
from crashguard.target.objects import containers, scalars
from crashguard.target.objects.heap import Heap, heap_of
from crashguard.target.process import Target
from crashguard.target.threads import PythonStack

MAX_MESSAGE = 500  # A longer one is left out whole: a secret that was cut would no longer be recognised.
MAX_FRAMES = 12


def add_exceptions(raising: list[PythonStack], facts: Facts, target: Target) -> None:
    if not (heap := heap_of(target)):
        return
    states = {stack.ident: stack.state for stack in raising}
    for thread in facts.report["threads"]:
        if state := states.get(thread["ident"] or 0):
            with contextlib.suppress(UnreadableError):
                thread["pending_exception"] = _exception(state, heap)
                if thread["crashed"]:
                    facts.dying_type = _dying_type(facts, target, heap)


def _exception(state: int, heap: Heap) -> PendingException:
    layout, read = heap.layout, heap.memory.integer
    value = heap.object_or_none(read(state + layout.thread_error))
    if layout.thread_error_type is None:
        name = heap.object_at(read(state + layout.thread_error)).type.name
    else:
        name = heap.type_at(read(state + layout.thread_error_type)).name
    message = None
    with contextlib.suppress(UnreadableError):
        if value and value.is_a("BaseException"):
            value = value.field(layout.exception_arguments)
        parts = map(heap.object_at, containers.items(value, 2)) if value and value.is_a("tuple") else [value]
        text = next((part for part in parts if part and part.is_a("str")), None)
        message = scalars.text(text, MAX_MESSAGE) if text else None
    return {"type": name, "message": message}


def _dying_type(facts: Facts, target: Target, heap: Heap) -> str | None:
    """Objects are freed as an exception unwinds. A crash in that has not ignored the exception."""
    running = {frame.function for frame in raw_frames(target)[:MAX_FRAMES]} - {0}
    for value in {*facts.registers.values(), *working_words(target, MAX_FRAMES)}:
        if (its_type := heap.type_of(value)) and not heap.references(value):
            slots = (
                heap.memory.integer(each.address + heap.layout.type_dealloc) for each in its_type.lineage()
            )
            if not running.isdisjoint(slots):
                return its_type.name
    return None
