"""What each blocked thread waits for, from the arguments of its futex call."""

from __future__ import annotations

import linecache
import re
from itertools import takewhile

from crashguard.collect.process_memory import WORD, ProcessMemory, UnreadableError
from crashguard.facts import Facts
from crashguard.facts.fault import Wait
from crashguard.report.code import layer_of
from crashguard.report.roles import frames_of, innermost_native_run, is_c_library, is_interpreter
from crashguard.report.types import Frame, PythonFrame, Thread

MAX_CALLERS = 8
MAX_LINES_BACK = 100

# The registers with the futex's address, the operation, the expected value and the time limit.
_ARGUMENTS = (("rdi", "rsi", "rdx", "r10"), ("x0", "x1", "x2", "x3"), ("r0", "r1", "r2", "r3"))
_WAIT, _LOCK_PI, _WAIT_BITSET = 0, 6, 9
_PRIVATE, _REALTIME = 128, 256
_MUTEX_OWNER = 8
_RWLOCK_WRITER = 24
_TAKES_GIL = r"take_gil|PyEval_(RestoreThread|AcquireThread)|PyGILState_Ensure|_PyThreadState_Attach"
_HOLDS_LOCK = r"with ([\w.\[\]]+)[:,]|([\w.\[\]]+)\.acquire\(\)"
_TAKES_LOCK = r"(async +)?with |.*\.acquire\("


def find_waits(facts: Facts, memory: ProcessMemory | None) -> list[Wait]:
    waits = (_wait(thread, facts, memory) for thread in facts.report["threads"])
    return [wait for wait in waits if wait]


def _wait(thread: Thread, facts: Facts, memory: ProcessMemory | None) -> Wait | None:
    report, registers, id = facts.report, thread["registers"] or {}, thread["native_id"]
    names = next((each for each in _ARGUMENTS if all(name in registers for name in each)), None)
    frames = frames_of(thread, report)
    run = innermost_native_run(frames)
    if id is None or not names or not run:
        return None
    address, operation, expected, limit = (int(registers[name], 16) for name in names)
    command = operation & 0xFFFFFFFF & ~(_PRIVATE | _REALTIME)
    is_private = operation & _PRIVATE
    in_libc = list(takewhile(lambda frame: is_c_library(frame["library"]), run))
    calls = " ".join(frame["function"] or "" for frame in in_libc)
    if command not in (_WAIT, _LOCK_PI, _WAIT_BITSET):
        return None
    caller = run[len(in_libc) :][:3]
    by_interpreter = bool(caller) and is_interpreter(caller[0]["library"], report)
    takes_gil = any(re.match(_TAKES_GIL, frame["function"] or "") for frame in caller)
    if by_interpreter and is_private and limit and ("pthread_cond_timedwait" in calls or takes_gil):
        holder = next((each["native_id"] for each in report["threads"] if each["holds_gil"]), None)
        return Wait(id, "gil", None, holder) if holder != id else None
    # On ARM a wait with a limit, once interrupted, has its result in place of the address.
    if limit or not facts.maps.containing(address) or address % 4:
        return None
    if re.search(r"pthread_mutex_lock|mtx_lock", calls):
        return Wait(id, "mutex", address, _owner(address + _MUTEX_OWNER, memory) if is_private else None)
    if "pthread_rwlock_" in calls and is_private and WORD == 8:
        lock = (address & -WORD) - WORD  # Both of its futexes lie in its second word.
        return Wait(id, "rwlock", lock, _owner(lock + _RWLOCK_WRITER, memory))
    joined = next((each for each in report["threads"] if each["native_id"] == expected & 0xFFFFFFFF), None)
    if not is_private and joined and 0 < address - (joined["ident"] or address - 1) < 4096 and in_libc:
        return Wait(id, "join", address, joined["native_id"])  # The kernel clears the id when it ends.
    if not is_private:
        return None  # Another process may wake it, or this is no futex call at all.
    is_pythons = by_interpreter or (caller and layer_of(caller[0], report) == "plumbing")
    if is_pythons and _takes_python_lock(frames):
        return Wait(id, "python-lock", address, holding=_lock_taken_before(frames))
    return Wait(id, "other", address)


def _owner(address: int, memory: ProcessMemory | None) -> int | None:
    try:
        return (memory.integer(address, 4) or None) if memory else None
    except UnreadableError:
        return None


def _takes_python_lock(frames: list[Frame]) -> bool:
    """Events, queues and joins wait on a lock too, but inside `threading`."""
    frame = next((each for each in frames if each["kind"] == "python"), None)
    if frame is None or (frame["file"] or "").endswith("/threading.py"):
        return False
    return bool(re.match(_TAKES_LOCK, (frame["source"] or "").strip()))


def _lock_taken_before(frames: list[Frame]) -> str | None:
    """A Python lock does not record its holder, so read the code that leads to this line."""
    pythons = [frame for frame in frames if frame["kind"] == "python" and frame["source"]]
    own = (frame for frame in pythons[:MAX_CALLERS] if not (frame["file"] or "").endswith("/threading.py"))
    return next(filter(None, map(_enclosing_lock, own)), None)


def _enclosing_lock(frame: PythonFrame) -> str | None:
    number = frame["line"] or 1
    *earlier, here = linecache.getlines(frame["file"] or "")[max(number - MAX_LINES_BACK, 0) : number] or [""]
    if both := re.match(r"\s*with ([\w.\[\]]+), [\w.\[\]]+:", here):
        return both[1]
    depth = len(here) - len(here.lstrip())
    for line in filter(str.strip, reversed(earlier)):
        indent, text = len(line) - len(line.lstrip()), line.strip()
        if ".release()" in text or (indent < depth and text.startswith(("def ", "async def "))):
            break
        held = re.match(_HOLDS_LOCK, text)
        if held and (indent < depth or (held[2] and indent == depth)):
            return held[1] or held[2]
        depth = min(depth, indent)
    return None
