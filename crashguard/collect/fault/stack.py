"""Where the crashed thread's stack lies, and whether a return address on it was overwritten."""

from __future__ import annotations

from itertools import pairwise

from crashguard.facts import Facts
from crashguard.facts.fault import Smash, ThreadStack
from crashguard.facts.symptoms import is_bad_jump
from crashguard.sources.record import RawNativeFrame, Record
from crashguard.target.memory import WORD, ProcessMemory

MAX_FRAMES = 16

_SCAN = 3
_PAGE = 4096


def raw_frames(record: Record) -> list[RawNativeFrame]:
    """The crashed thread's, as far as they were found without scanning."""
    stack = record.native_stacks.get(record.incident.thread)
    frames = stack.frames if stack else []
    return frames[: next((i for i, frame in enumerate(frames) if frame.trust == _SCAN), len(frames))]


def words_between(start: int, end: int, memory: ProcessMemory, limit: int = 4096) -> list[int]:
    content = memory.read_up_to(start, min(max(end - start, 0), limit))
    return list(memoryview(content[: len(content) // WORD * WORD]).cast("P"))


def find_stack(facts: Facts, record: Record) -> ThreadStack | None:
    frames, ident = raw_frames(record)[:MAX_FRAMES], record.incident.ident
    # The innermost stack pointer may have left the stack. A thread's descriptor lies at the top of its own.
    regions = [facts.maps.containing(frame.stack_pointer) for frame in reversed(frames)]
    if record.incident.thread != record.incident.pid:
        regions.append(facts.maps.containing(ident))
    regions += [region for region in facts.maps if region.path == "[stack]"]
    region = next((each for each in regions if each and "w" in each.permissions), None)
    if region is None:
        return None
    end = min(region.end, ident + _PAGE & -_PAGE) if region.start < ident < region.end else region.end
    sizes = [outer.stack_pointer - inner.stack_pointer for inner, outer in pairwise(frames[:4])]
    return ThreadStack(region.start, end, max(sizes, default=None))


def find_smash(facts: Facts, record: Record, memory: ProcessMemory | None) -> Smash | None:
    frames, stack_pointer = raw_frames(record), facts.stack_pointer or 0
    if is_bad_jump(facts) and len(frames) == 1:
        # A return leaves its target where it came from. A call would have left a way back.
        popped = words_between(stack_pointer - WORD, stack_pointer, memory) if memory else []
        links = [facts.registers[name] for name in ("x30", "lr") if name in facts.registers]
        if facts.program_counter in (links or popped):
            return Smash(None, facts.program_counter)
    for frame in frames[:MAX_FRAMES]:
        if frame.is_smashed:
            is_returning = frame is frames[0] and is_at_return(facts)
            saved = words_between(stack_pointer, stack_pointer + WORD, memory) if memory else []
            return Smash(frame.address, saved[0] if is_returning and saved else None)
    return None


def is_at_return(facts: Facts) -> bool:
    return facts.architecture == "x86_64" and facts.instruction.startswith((b"\xc3", b"\xf3\xc3"))
