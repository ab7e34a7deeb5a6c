"""Mistakes in the use of Python's C API: a reference too few, and an error that nobody looked at."""

from __future__ import annotations

import re
from os.path import basename

from crashguard.diagnosis import crash_words as words
from crashguard.diagnosis.loader_words import package_at, some
from crashguard.facts import Facts
from crashguard.facts.lifetimes import DeadObject
from crashguard.facts.symptoms import is_fault, is_own_doing
from crashguard.report import roles
from crashguard.report.findings import REFCOUNT_ERROR, UNCHECKED_ERROR
from crashguard.report.types import Finding

MAX_FIELD_OFFSET = 4096
MAX_MESSAGE = 600

_SINGLETON = r"deallocating (None|True or False|NotImplemented|Ellipsis|the empty tuple)"
_SIGNS = {
    "singleton": "Each faulty call loses one reference, so the line that crashed need not be the faulty one.",
    "revived": "It is on pymalloc's free list, and yet has a new reference.",
    "read": "The bad pointer was read from it, and its block is on the allocator's free list.",
}


def refcount_error(facts: Facts) -> Finding | None:
    dead = facts.dead_object
    if not dead and is_own_doing(facts) and (said := re.search(_SINGLETON, facts.message)):
        dead = DeadObject("singleton", said[1])  # A log, or a record with no process, has only the words.
    if not dead:
        return None
    suspects, why = _suspects(dead, facts)
    names = [words.library(path, facts) for path in suspects]
    if dead.sign == "singleton":
        summary = f"The reference count of {dead.type} ran out: native code gives away references to it."
        advice = (
            f"It must Py_INCREF {dead.type} wherever it returns or stores it. Or use Python 3.12 or later."
        )
    else:
        holder = f"`{dead.variable}`" if dead.variable else "something"
        summary = f"A {dead.type} object was freed while {holder} still referred to it."
        advice = (
            "It must not Py_DECREF what it only borrows."
            if dead.passed_to
            else "It must Py_INCREF what it keeps or returns, and not Py_DECREF what it only borrows."
        )
    if len(names) == 1:
        advice = f"Upgrade or fix {names[0]}. {advice}"
    elif facts.report["origin"] != "log" and roles.outside_code(facts.report) == []:
        why = "No third-party native code is loaded, which leaves ctypes and CPython itself."
        advice = "Look for a call of `ctypes.pythonapi`. If there is none, upgrade Python."
    else:
        advice = f"To find the faulty extension: {words.WHY} {advice}"
    return REFCOUNT_ERROR.finding(
        "high" if dead.is_certain else "medium",
        summary,
        [
            _SIGNS.get(dead.sign)
            or f"The frame at {dead.place} holds it, and its memory has been given back.",
            why.format(some(names)) if why else None,
            *(f"It was passed to `{call.call}` at {call.place}." for call, _ in dead.passed_to[:2]),
        ],
        advice,
        suspects,
    )


def _suspects(dead: DeadObject, facts: Facts) -> tuple[list[str], str | None]:
    """The narrowest set of extensions that there is evidence for, and a sentence with a gap for them."""
    on_stack = {frame["library"] for frame in facts.frames if frame["kind"] == "native"}
    called = [path for path in dead.extensions if _names(path, facts) & {*map(_plain, dead.modules)}]
    running = [path for path in dead.extensions if path in on_stack]
    choices = (
        ([path for _, path in dead.passed_to], "An extension had been given it: {}."),
        ([] if dead.sign == "singleton" else running, "The extension on the stack is {}."),
        (running + called, "Of the extensions, the running code uses {}."),
        (dead.extensions, "Extensions that could have done it: {}."),
    )
    return next(((list(dict.fromkeys(paths)), why) for paths, why in choices if paths), ([], None))


def _names(path: str, facts: Facts) -> set[str]:
    """Those under which a program may import the extension, or a package around it."""
    package, inside = package_at(path, facts), roles.short_python_path(path)
    top = inside.partition("/")[0] if inside != path else basename(path)
    return {*map(_plain, [top.partition(".")[0], *([package["name"]] if package else [])])}


def _plain(name: str) -> str:
    return name.strip("_").lower().replace("-", "_")


def unchecked_error(facts: Facts) -> Finding | None:
    thread, address = roles.crashed_thread(facts.report), facts.fault_address
    pending = thread.get("pending_exception") if thread else None
    if not pending or not is_fault(facts, "SIGSEGV") or address is None or address >= MAX_FIELD_OFFSET:
        return None
    if facts.dying_type or words.is_on_stack(r"(?i)dealloc|tp_clear", facts) or not words.culprit(facts):
        return None
    error = words.quote(words.exception(pending), MAX_MESSAGE)
    line = words.python_place(facts.frames)
    return UNCHECKED_ERROR.finding(
        "high",
        f"{words.who(facts)} went on with the NULL of a call that had raised {pending['type']}.",
        [f"The exception is still pending: {error}", words.inside(facts)],
        f"Put right what the exception says{f', in what the call at {line} is given' if line else ''}. "
        "The extension should have checked for NULL and raised it, so tell its maintainers too.",
        words.blamed(facts),
    )
