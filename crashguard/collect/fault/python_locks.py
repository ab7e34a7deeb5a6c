"""Who holds the Python lock that a thread waits for.

A `threading.Lock` does not record its holder. So the source says what each blocked thread has taken, its
frames say which objects those are, and the futex says which of them another thread sleeps on.
"""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import NamedTuple

from crashguard.collect.fault.statements import is_current, way_to
from crashguard.collect.fault.uses import live_frames
from crashguard.facts import Facts
from crashguard.facts.fault import Wait
from crashguard.report.types import Thread
from crashguard.target.memory import UnreadableError
from crashguard.target.objects import containers, scalars
from crashguard.target.objects.attributes import attribute
from crashguard.target.objects.frames import RunningFrame
from crashguard.target.objects.heap import Heap, Object, heap_of, require
from crashguard.target.process import LiveFrame, Target

MAX_THREADS = 256

_LOCK, _RLOCK = "_thread.lock", "_thread.RLock"


class _Taken(NamedTuple):
    """What the source has entered or acquired on its way to a line."""

    expression: ast.expr
    is_scoped: bool  # By `with`. A lock that is taken twice by `acquire` is often a signal.
    is_on_line: bool  # The thread may still be waiting for this one, or for one before it.


class _Held(NamedTuple):
    thread: int
    lock: Object
    taken: _Taken


def with_holders(waits: list[Wait], facts: Facts, target: Target) -> list[Wait]:
    heap = heap_of(target)
    if not heap:
        return waits
    threads = {thread["native_id"]: thread for thread in facts.report["threads"]}
    held: list[_Held] = []
    for wait in sorted(waits, key=lambda wait: wait.kind != "python-lock")[:MAX_THREADS]:
        thread = threads[wait.thread]
        held += _held_by(wait, thread, live_frames(thread, facts, target), heap)
    holders = {
        futex: [each for each in held if _sleeps_on(futex, each.lock)]
        for futex in islice({wait.address for wait in waits if wait.kind == "python-lock"}, MAX_THREADS)
    }
    return [_with_holder(wait, holders.get(wait.address, [])) for wait in waits]


def _with_holder(wait: Wait, claims: list[_Held]) -> Wait:
    if len({each.thread for each in claims}) != 1:
        return wait
    holder = claims[-1]
    if holder.thread == wait.thread and not holder.taken.is_scoped:
        return wait
    return wait._replace(owner=holder.thread, name=ast.unparse(holder.taken.expression))


def _held_by(wait: Wait, thread: Thread, frames: Iterator[LiveFrame], heap: Heap) -> list[_Held]:
    held, given_up = [], set()
    for live in frames:
        file, line = live.frame["file"] or "", live.frame["line"] or 0
        with contextlib.suppress(UnreadableError):
            if file.endswith("/threading.py"):
                if live.frame["function"] == "wait":  # A condition releases its lock meanwhile.
                    given_up.add(_lock_of(RunningFrame(heap, live).variable("self")).address)
            elif is_current(live.frame):
                locks = list(_locks(wait.thread, _taken_before(file, line), RunningFrame(heap, live)))
                # Of `with a, b:`, it holds what comes before the lock that it sleeps on.
                on_line = [each for each in locks if each.taken.is_on_line]
                stops = [i for i, each in enumerate(on_line) if _sleeps_on(wait.address, each.lock)]
                held += [each for each in locks if not each.taken.is_on_line]
                held += on_line[: stops[-1]] if stops else []
    return [
        each
        for each in held
        if each.lock.address not in given_up
        and (each.lock.is_a(_LOCK) or thread["ident"] in _words(each.lock))
    ]


def _locks(thread: int, taken: list[_Taken], frame: RunningFrame) -> Iterator[_Held]:
    for each in taken:
        with contextlib.suppress(UnreadableError):
            yield _Held(thread, _lock_of(_value(each.expression, frame)), each)


def _lock_of(value: Object) -> Object:
    lock = attribute(value, "_lock") if value.type.name == "Condition" else value
    lock.expect(_LOCK, _RLOCK)
    return lock


def _words(lock: Object) -> tuple[int, ...]:
    """Among them are a reentrant lock's owner and, before Python 3.13.1, the address of the semaphore."""
    with contextlib.suppress(UnreadableError):
        return lock.heap.memory.words(lock.address, min(lock.type.basic_size // lock.heap.word, 8))
    return ()


def _sleeps_on(futex: int | None, lock: Object) -> bool:
    if not futex:
        return False
    # A waiter for a PyMutex has a semaphore of its own, which follows the address of that mutex.
    parked_at = int.from_bytes(lock.heap.memory.read_up_to(futex - lock.heap.word, lock.heap.word), "little")
    return futex in _words(lock) or 0 < parked_at - lock.address < lock.type.basic_size


def _value(expression: ast.expr, frame: RunningFrame) -> Object:
    """Of variables, attributes and items. Anything else would have to run."""
    match expression:
        case ast.Name(name):
            if name in frame.variables():
                return frame.variable(name)
            return containers.lookup(frame.globals(), name)
        case ast.Attribute(owner, name):
            return _attribute(_value(owner, frame), name)
        case ast.Subscript(owner, ast.Constant(key)):
            return _item(_value(owner, frame), key)
        case ast.Subscript(owner, key):
            return _item(_value(owner, frame), scalars.scalar(_value(key, frame), 256))
    raise UnreadableError("a plain name")


def _attribute(owner: Object, name: str) -> Object:
    with contextlib.suppress(UnreadableError):
        return attribute(owner, name)
    return attribute(owner.heap.object_at(owner.type.address), name)


def _item(owner: Object, key: object) -> Object:
    heap = owner.heap
    if owner.is_a("dict"):
        for found, value in containers.entries(owner, 1000):
            with contextlib.suppress(UnreadableError):
                if scalars.scalar(heap.object_at(found), 256) == key:
                    return heap.object_at(value)
    items = containers.items(owner, 1, key) if isinstance(key, int) and key >= 0 else ()
    require(items, "an item")
    return heap.object_at(items[0])


@cache
def _taken_before(file: str, line: int) -> list[_Taken]:
    taken: list[_Taken] = []
    for passed, here, is_on_line in way_to(file, line):
        for statement in passed:
            taken = _after(statement, taken)
        if isinstance(here, ast.For | ast.While):  # An earlier turn may have run all of it.
            taken = _after(here, taken)
        elif isinstance(here, ast.With):
            taken += [_Taken(item.context_expr, True, is_on_line) for item in here.items]
    return taken


def _after(statement: ast.stmt, taken: list[_Taken]) -> list[_Taken]:
    """Add what a statement surely acquires. Drop what it may release, or whose name it may rebind."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(lock, "acquire"), [], [])):
            return [*taken, _Taken(lock, False, False)]
    for node in ast.walk(statement) if taken else ():
        match node:
            case ast.Attribute(lock, "release"):
                taken = _without(lock, taken)
            case ast.Name(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                taken = _without(node, taken)
    return taken


def _without(changed: ast.expr, taken: list[_Taken]) -> list[_Taken]:
    text = ast.unparse(changed)
    return [each for each in taken if text not in map(ast.unparse, ast.walk(each.expression))]
