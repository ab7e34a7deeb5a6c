"""What the guarded heap caught: an access outside a block or to a freed one, or a bad `free`."""

from __future__ import annotations

import re

from crashguard.diagnosis import crash_words as words
from crashguard.diagnosis.concurrent_use import concurrent_use, is_busy, libraries_entered
from crashguard.facts import Facts
from crashguard.facts.guard import Block, Call, GuardFacts
from crashguard.report import roles
from crashguard.report.findings import (
    CONCURRENT_USE,
    HEAP_OVERFLOW,
    INVALID_FREE,
    USE_AFTER_FREE,
    FindingType,
)
from crashguard.report.types import Confidence, Finding, Frame, ReportData, Thread
from crashguard.report.words import counted

NEAR = 4_096  # Further from a block than this, an access may have been meant for another.
ALIGNMENT = 16

_MAKES_OBJECT = r"_?Py(?:Object_(?:GC_)?New|Type_(?:GenericAlloc|AllocNoTrack))|gc_alloc|(?:tuple|list)_alloc"
_BAD_FREES = ("bad-free", "wrong-free")


def heap_overflow(facts: Facts) -> Finding | None:
    guard = facts.guard
    if not guard or guard.event in _BAD_FREES or _is_inside(guard) or _is_stale_access(guard):
        return None
    if guard.event != "access":
        return _damaged_padding(facts, guard)
    block, is_near = guard.block, _distance(guard) < NEAR
    doubt = (
        "A pointer into this block and an index that leads to the address were both in registers."
        if guard.is_indexed
        else "That is only the nearest block: the access may have been meant for another."
    )
    return _with_stacks(
        facts,
        HEAP_OVERFLOW,
        "high" if is_near else "medium",
        f"{_access(facts)} was {_position(guard)} {_described(block)}.",
        [
            _origin("The block was allocated", block.allocated, facts),
            block.freed and _origin("It was freed", block.freed, facts),
            _unwatched(guard),
            None if is_near else doubt,
        ],
        "Check the index, length or shape that this call is given against the size of the block. "
        "If they are right, the bug is in the function that made the access.",
    )


def _unwatched(guard: GuardFacts) -> str | None:
    padding = -guard.block.size % ALIGNMENT
    if padding and guard.address - guard.block.start - guard.block.size == padding:
        return (
            f"Aligning the block leaves {counted(padding, 'byte')} before the guard, "
            "so the overrun may start earlier."
        )
    return None


def _damaged_padding(facts: Facts, guard: GuardFacts) -> Finding:
    block = guard.block
    when = "the block was freed" if guard.event == "damage-at-free" else "the program ended"
    if guard.address < block.start:
        advice = "To stop at the write itself, run again with: crashguard run --guard-heap=before"
    elif guard.guards_before and guard.end - block.start > block.size + -block.size % ALIGNMENT:
        advice = "To stop at the write itself, run again with: crashguard run --guard-heap"
    else:
        advice = (
            "The write stayed within the padding that aligns the block, where no guard can stand. "
            "Look for an off-by-one error in the code that fills this block."
        )
    found = _with_stacks(
        facts,
        HEAP_OVERFLOW,
        "high",
        f"A write was made {_position(guard)} {_described(block)}.",
        [
            f"{counted(guard.end - guard.address, 'byte')} had changed when {when}. "
            "The write itself came earlier.",
            _origin("The block was allocated", block.allocated, facts),
        ],
        advice,
    )
    found["libraries"] = []  # Whoever freed the block may be only the victim.
    return found


def use_after_free(facts: Facts) -> Finding | None:
    guard = facts.guard
    if not (guard and guard.block.freed and _is_stale_access(guard)):
        return None
    if rival := _rival(facts, guard.block.freed):
        return _race(facts, rival, "used")
    if _is_object(guard.block):
        advice = (
            "It was a Python object, and lost its last reference where it was freed. Native code either "
            "keeps a pointer to it with no Py_INCREF, or makes one Py_DECREF too many. "
            "For the first, it helps to keep a reference in Python for as long as it is in use."
        )
    else:
        advice = (
            "Keep the block's owner alive for as long as the pointer is in use. "
            "In Python, hold a reference to the array or buffer, and do not resize it."
        )
    return _with_stacks(
        facts,
        USE_AFTER_FREE,
        "high",
        f"{_access(facts)} was {_position(guard)} {_described(guard.block)} that had been freed.",
        [
            _origin("The block was freed", guard.block.freed, facts),
            _origin("It was allocated", guard.block.allocated, facts),
        ],
        advice,
    )


def _is_object(block: Block) -> bool:
    return any(re.match(_MAKES_OBJECT, str(each.get("function"))) for each in block.allocated.frames[:3])


def invalid_free(facts: Facts) -> Finding | None:
    guard = facts.guard
    if not guard or guard.event not in _BAD_FREES:
        return None
    block = guard.block
    if block.freed and (rival := _rival(facts, block.freed)):
        return _race(facts, rival, "freed")
    if guard.event == "wrong-free":
        summary = f"{_described(block).capitalize()} from Python's allocator was given to the C library's."
        advice = (
            "Release what PyMem_Malloc returns with PyMem_Free, and what PyObject_Malloc returns with "
            "PyObject_Free. Only a block from malloc may go to free or realloc."
        )
    elif guard.address == block.start:
        summary = f"{_described(block).capitalize()} was freed twice."
        advice = "Two owners each take the block for their own. Let only one of them free it."
    else:
        summary = f"A pointer {_position(guard)} {_described(block)} was freed."
        advice = "Free the pointer that the allocator returned, not one that has been moved along the block."
    return _with_stacks(
        facts,
        INVALID_FREE,
        "high",
        summary,
        [
            _origin("This free was made", Call(0, facts.frames), facts),
            block.freed and _origin("The block was first freed", block.freed, facts),
            _origin("The block was allocated", block.allocated, facts),
        ],
        advice,
    )


def _rival(facts: Facts, free: Call) -> Thread | None:
    """The thread that made the free, if it is another of Python's, and both were still at work.

    One that has ended, or that waits for something else, may have handed the block over long ago.
    """
    report = facts.report
    thread = next((each for each in report["threads"] if each["native_id"] == free.thread), None)
    if not thread or thread["crashed"] or not words.python_place(facts.frames):
        return None
    frames = roles.frames_of(thread, report)
    then, now = words.python_place(free.frames), words.python_place(frames)
    if not then or not now:
        return None
    is_inside = {*libraries_entered(frames, facts)} & {*libraries_entered(facts.frames, facts)}
    is_at_work = is_inside or (is_busy(frames) and _functions(frames) & _functions(free.frames))
    return thread if is_at_work or concurrent_use(facts) else None


def _functions(frames: list[Frame]) -> set[tuple[str | None, str | None]]:
    return {(f["file"], f["function"]) for f in frames if f["kind"] == "python" and roles.is_users_own(f)}


def _race(facts: Facts, rival: Thread, verb: str) -> Finding:
    crashed = roles.crashed_thread(facts.report)
    assert crashed and facts.guard and facts.guard.block.freed
    block, where = facts.guard.block, words.python_place(roles.frames_of(rival, facts.report))
    return _with_stacks(
        facts,
        CONCURRENT_USE,
        "high",
        f"Two threads were at work on the same memory: {words.who(facts, opens=False)} {verb} "
        f"{_described(block)} that the other thread had freed.",
        [
            _origin(f"On {words.thread(rival)} it was freed", facts.guard.block.freed, facts),
            _origin(f"On {words.thread(crashed)} it was then {verb}", Call(0, facts.frames), facts),
            f"The first was still at work, at {where}.",
        ],
        "Put one lock around these calls, or give each thread an object of its own.",
    )


def _with_stacks(
    facts: Facts,
    kind: FindingType,
    confidence: Confidence,
    summary: str,
    evidence: list[str | None],
    advice: str,
) -> Finding:
    assert facts.guard
    block, report = facts.guard.block, facts.report
    # Whether the last use or the first free is the mistake, the evidence cannot tell.
    stacks = [facts.frames, *([block.freed.frames] if block.freed else [])]
    frames = filter(None, (roles.responsible_frame(stack, report) for stack in stacks))
    found = kind.finding(confidence, summary, evidence, advice, dict.fromkeys(f["library"] for f in frames))
    found["evidence"].append(_numbers(facts.guard))
    calls = {"Freed": block.freed, "Allocated": block.allocated}
    found["stacks"] = [
        {"title": f"{verb} by{_thread(call, report)}", "frames": call.frames}
        for verb, call in calls.items()
        if call
    ]
    return found


def _is_inside(guard: GuardFacts) -> bool:
    return 0 <= guard.address - guard.block.start < guard.block.size


def _distance(guard: GuardFacts) -> int:
    block = guard.block
    return max(block.start - guard.address, guard.address - block.start - block.size, 0)


def _is_stale_access(guard: GuardFacts) -> bool:
    return guard.event == "access" and guard.block.freed is not None and _distance(guard) < NEAR


def _access(facts: Facts) -> str:
    kind = {"read": "A read", "write": "A write", "execute": "A call"}.get(facts.access or "", "An access")
    frame = words.culprit(facts)
    return f"{kind} by {words.code(frame, facts, opens=False)}" if frame else kind


def _position(guard: GuardFacts) -> str:
    offset = guard.address - guard.block.start
    if offset < 0:
        return f"{counted(-offset, 'byte')} before the start of"
    if offset == 0 and guard.block.size:
        return "at the start of"
    if _is_inside(guard):
        return f"{counted(offset, 'byte')} into"
    return f"{counted(_distance(guard), 'byte') if _distance(guard) else 'just'} past the end of"


def _numbers(guard: GuardFacts) -> str:
    """Plain, to be searched for in code and logs."""
    block = guard.block
    return f"Block {block.start:#x}, size {block.size}, offset {guard.address - block.start}."


def _described(block: Block) -> str:
    return f"a block of {counted(block.size, 'byte')}"


def _origin(opening: str, call: Call, facts: Facts) -> str | None:
    native, place = words.own_code(call.frames, facts.report), words.python_place(call.frames)
    parts = [native and f"by {words.code(native, facts, opens=False)}", place and f"at {place}"]
    return f"{opening} {' '.join(filter(None, parts))}." if native or place else None


def _thread(call: Call, report: ReportData) -> str:
    crashed = roles.crashed_thread(report)
    if not crashed or crashed["native_id"] == call.thread:
        return ""
    name = next((each["name"] for each in report["threads"] if each["native_id"] == call.thread), None)
    return f" thread {call.thread}" + (f" ({name})" if name else "")
