"""The names that `threading` has for the threads. A thread that it does not know keeps the kernel's."""

from __future__ import annotations

import contextlib

from crashguard.facts import Facts
from crashguard.report.code import is_main
from crashguard.target.memory import UnreadableError
from crashguard.target.objects import containers, scalars
from crashguard.target.objects.attributes import attribute, module_global
from crashguard.target.objects.heap import Heap, heap_of
from crashguard.target.process import Target

MAX_NAME = 200


def collect(facts: Facts, target: Target) -> None:
    heap = heap_of(target)
    active = _active(heap) if heap else {}
    in_python = {stack.ident for stack in target.threads.python_stacks}
    for thread in facts.report["threads"]:
        is_first = is_main(thread, facts.report)
        # An application that embeds Python may run it on other threads alone.
        if is_first and (thread["ident"] in in_python or not in_python):
            thread["name"] = "MainThread"
        if heap and (address := active.get(thread["ident"] or 0)):
            with contextlib.suppress(UnreadableError):
                known = heap.object_at(address)
                # These stand for threads that `threading` did not start, and outlive them.
                if known.type.name != "_DummyThread" and (is_first or known.type.name != "_MainThread"):
                    name = scalars.text(attribute(known, "_name"), 100 * MAX_NAME)[:MAX_NAME]
                    thread["name"] = name or thread["name"]


def _active(heap: Heap) -> dict[int, int]:
    """The addresses of the Thread objects, by ident."""
    found = {}
    with contextlib.suppress(UnreadableError):
        for ident, thread in containers.entries(module_global(heap, "threading", "_active")):
            with contextlib.suppress(UnreadableError):
                found[scalars.integer(heap.object_at(ident))] = thread
    return found
