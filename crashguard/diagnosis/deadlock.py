"""Threads that wait for each other."""

from __future__ import annotations

from crashguard.diagnosis import crash_words as words
from crashguard.facts import Facts
from crashguard.facts.fault import Wait
from crashguard.report.findings import DEADLOCK
from crashguard.report.roles import frames_of, is_loader
from crashguard.report.types import Confidence, Finding, Thread

MAX_LISTED = 6

_ONE_ORDER = "Make every thread take these locks in the same order, or let one thread make all these calls."
_RELEASE_GIL = (
    "Native code must release the GIL before it waits (`Py_BEGIN_ALLOW_THREADS`, `with nogil:`, "
    "`py::gil_scoped_release`). With ctypes, load the library with `ctypes.CDLL`, not PyDLL."
)


def deadlock(facts: Facts) -> Finding | None:
    if not facts.waits:
        return None
    threads = {each["native_id"]: each for each in facts.report["threads"] if each["native_id"]}
    waits = {wait.thread: wait for wait in facts.waits}
    if cycle := _cycle(waits):
        if len(cycle) == 1:
            summary = "A thread waits for a lock that it holds itself."
            advice = (
                "Use a `threading.RLock`, or do not take the lock again, as from a callback or `__del__`."
                if cycle[0].kind == "python-lock"
                else "Do not call back into the library while it holds its lock, "
                "as from a callback or `__del__`."
            )
        else:
            summary = f"{len(cycle)} threads are deadlocked: each waits for what another holds."
            advice = _RELEASE_GIL if any(wait.kind == "gil" for wait in cycle) else _ONE_ORDER
        # Any thread may release a Python lock.
        is_certain = all(wait.kind != "python-lock" for wait in cycle)
        return _finding("high" if is_certain else "medium", summary, cycle, advice, threads, facts)
    if facts.fork and len(threads) == 1:
        return None  # That is for the rule about forks.
    # Short of a cycle, waiting is a fault only if someone found it too long.
    is_watched = facts.report["kind"] == "hang" or facts.report["origin"] == "attach"
    is_overdue = is_watched or (facts.signal_name == "SIGABRT" and not facts.message)
    confidence: Confidence = "medium" if is_overdue else "low"
    is_whole = facts.are_all_threads_listed  # If not, a thread that is not listed may still exist.
    orphans = [wait for wait in facts.waits if wait.owner and wait.owner not in threads and is_whole]
    if orphans and not facts.fork:
        summary = "A thread waits for a lock whose holder has ended without releasing it."
        advice = "Look for a thread that returned, or was cancelled, inside the library."
        return _finding(confidence, summary, orphans, advice, threads, facts)
    for_gil = [wait for wait in facts.waits if wait.kind == "gil" and wait.owner in waits]
    if for_gil and (holder := waits[for_gil[0].owner or 0]):
        summary = "A thread waits with no time limit while it holds the GIL, which others need."
        found = _finding(confidence, summary, [holder, *for_gil], _RELEASE_GIL, threads, facts)
        found["threads"] = [holder.thread]  # The others just happened to need the GIL.
        return found
    locks = [wait for wait in facts.waits if wait.kind in ("python-lock", "mutex", "rwlock")]
    if locks and is_whole and waits.keys() >= threads.keys():
        summary = "Every thread waits with no time limit, so none is left to release a lock."
        return _finding("medium", summary, locks, _ONE_ORDER, threads, facts)
    return None


def _cycle(waits: dict[int, Wait]) -> list[Wait]:
    cleared: set[int] = set()
    for start in waits:
        path: dict[int, Wait] = {}
        at: int | None = start
        while at is not None and at in waits and at not in path and at not in cleared:
            path[at] = waits[at]
            at = waits[at].owner
        if at is not None and at in path:
            return list(path.values())[list(path).index(at) :]
        cleared.update(path)
    return []


def _finding(
    confidence: Confidence,
    summary: str,
    waits: list[Wait],
    advice: str,
    threads: dict[int, Thread],
    facts: Facts,
) -> Finding:
    frames = [words.own_code(frames_of(threads[wait.thread], facts.report), facts.report) for wait in waits]
    found = DEADLOCK.finding(
        confidence,
        summary,
        [_describe(wait, threads, facts) for wait in waits[:MAX_LISTED]],
        advice,
        dict.fromkeys(frame["library"] for frame in frames if frame),
    )
    found["threads"] = [wait.thread for wait in waits]
    return found


def _describe(wait: Wait, threads: dict[int, Thread], facts: Facts) -> str:
    frames = frames_of(threads[wait.thread], facts.report)
    frame, line = words.own_code(frames, facts.report), words.python_place(frames)
    place = "".join((f" in {words.code(frame, facts)}" if frame else "", f" at {line}" if line else ""))
    owner = words.thread(threads[wait.owner]) if wait.owner in threads else f"thread {wait.owner}"
    region = facts.maps.containing(wait.address or 0)
    objects = {"gil": "the GIL", "python-lock": "a Python lock", "other": "a condition or a semaphore"}
    what = objects.get(wait.kind) or f"the {wait.kind} at {wait.address:#x}"
    if region and is_loader(region.path):
        what = "the dynamic loader's lock"
    if wait.kind == "join":
        what = f"{owner} to end"
    elif wait.owner:
        what += ", which it holds itself" if wait.owner == wait.thread else f", which {owner} holds"
        what += f" as `{wait.name}`" if wait.name else ""
    return f"{words.capital(words.thread(threads[wait.thread]))} waits{place} for {what}."
