"""The extensions that could have released an object once too often."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from itertools import islice

from crashguard.binaries.source import CorruptError
from crashguard.collect.fault import uses
from crashguard.collect.loader.loaded import Loaded
from crashguard.facts import Facts
from crashguard.facts.lifetimes import DeadObject, Mention
from crashguard.report.roles import crashed_thread, is_users_own, outside_code
from crashguard.target.memory import UnreadableError
from crashguard.target.objects import containers, scalars
from crashguard.target.objects.attributes import attribute
from crashguard.target.objects.frames import RunningFrame
from crashguard.target.objects.heap import Heap, Object
from crashguard.target.process import LiveFrame, Target

MAX_FRAMES = 12
MAX_LIBRARIES = 1000


def with_suspects(address: int, dead: DeadObject, facts: Facts, target: Target, heap: Heap) -> DeadObject:
    thread = crashed_thread(facts.report)
    frames = list(islice(uses.live_frames(thread, facts, target), MAX_FRAMES)) if thread else []
    extensions = tuple(_extensions(dead, facts, target))
    passed_to = {}
    for live in [] if dead.sign == "singleton" else [each for each in frames if is_users_own(each.frame)]:
        for use in uses.earlier_uses(live, heap):
            callee = heap.object_or_none(use.callee) if use.address == address else None
            if callee and use.call and (path := _library_of(callee, target)) in extensions:
                passed_to[Mention(use.place, use.call)] = path or ""
    modules = frozenset(name for live in frames for name in _modules_named(live, heap))
    return dead._replace(passed_to=tuple(passed_to.items()), extensions=extensions, modules=modules)


def _extensions(dead: DeadObject, facts: Facts, target: Target) -> Iterator[str]:
    """Py_DECREF is a macro, and what it leaves in a library is an import of _Py_Dealloc."""
    loaded = Loaded(target.modules, target.memory, {})
    signs = [b"\0_Py_Dealloc\0", b"\0Py_DecRef\0", b"\0_Py_DecRef", b"\0PyInit_", b"\0PyModExport_"]
    for path in (outside_code(facts.report) or [])[:MAX_LIBRARIES]:
        with contextlib.suppress(CorruptError):
            names = image.strings() if (image := loaded.image(path)) else b""
            if any(sign in names for sign in signs) or (dead.sign == "singleton" and b"\0_Py_" in names):
                yield path


def _library_of(callee: Object, target: Target) -> str | None:
    """A PyMethodDef has the C function after the name. Cython's functions start as CPython's own do."""
    if not callee.is_a("builtin_function_or_method") and "cython_function" not in callee.type.name:
        return None
    with contextlib.suppress(UnreadableError):
        method = callee.integer(callee.heap.layout.builtin_method)
        module = target.module_at(callee.heap.memory.integer(method + callee.heap.word))
        return module.path if module else None
    return None


def _modules_named(live: LiveFrame, heap: Heap) -> Iterator[str]:
    """The frame's own, and those of what it uses. A module's code also names all that it only imports."""
    with contextlib.suppress(UnreadableError):
        frame = RunningFrame(heap, live)
        entries = containers.entries(frame.globals(), uses.MAX_GLOBALS_SEARCHED)
        if frame.namespace():
            used = [use.address for use in (*uses.current_uses([live], heap), *uses.earlier_uses(live, heap))]
        else:
            used = [containers.find(heap, entries, name) for name in frame.global_names()]
        for address in {*used, *frame.variables().values()}:
            with contextlib.suppress(UnreadableError):
                yield from _homes(heap.object_at(address))
        yield _top_level(heap.object_at(containers.find(heap, entries, "__name__")))


def _homes(value: Object) -> Iterator[str]:
    if value.is_a("builtin_function_or_method"):
        value = value.field(value.heap.layout.builtin_self)
    if value.is_a("module"):
        yield _top_level(attribute(value, "__name__"))
    else:
        its_type = value if value.is_a("type") else value.heap.object_at(value.type.address)
        yield from (
            name.partition(".")[0] for name in value.heap.type_at(its_type.address).layouts if "." in name
        )
        yield _top_level(attribute(its_type, "__module__"))


def _top_level(name: Object) -> str:
    return scalars.text(name).partition(".")[0]
