"""Where the crashed thread's stack lies, and whether a return address on it was overwritten."""

from __future__ import annotations

from itertools import pairwise

from crashguard.facts import Facts
from crashguard.facts.fault import Smash, ThreadStack
from crashguard.facts.symptoms import is_bad_jump
from crashguard.report.roles import is_significant
from crashguard.target.process import Target
from crashguard.target.threads import RawNativeFrame

MAX_FRAMES = 16
MAX_CALLERS = 4

_PAGE = 4096


def raw_frames(target: Target) -> list[RawNativeFrame]:
    """The crashed thread's, as far as they were found without scanning."""
    stack = target.threads.native_stacks.get(target.incident.thread)
    frames = stack.frames if stack else []
    return frames[: next((i for i, frame in enumerate(frames) if frame.trust == "scan"), len(frames))]


def find_stack(facts: Facts, target: Target) -> ThreadStack | None:
    frames, ident = raw_frames(target)[:MAX_FRAMES], target.incident.ident
    # The innermost stack pointer may have left the stack. A thread's TCB lies at the top of its own.
    regions = [facts.maps.containing(frame.stack_pointer) for frame in reversed(frames)]
    if target.incident.thread != target.incident.pid:
        regions.append(facts.maps.containing(ident))
    regions += [region for region in facts.maps if region.path == "[stack]"]
    region = next((each for each in regions if each and "w" in each.permissions), None)
    if region is None:
        return None
    end = min(region.end, ident + _PAGE & -_PAGE) if region.start < ident < region.end else region.end
    sizes = [outer.stack_pointer - inner.stack_pointer for inner, outer in pairwise(frames[:4])]
    return ThreadStack(region.start, end, max(sizes, default=None))


def find_smash(facts: Facts, target: Target) -> Smash | None:
    frames, stack_pointer, memory = raw_frames(target), facts.stack_pointer or 0, target.memory
    if is_bad_jump(facts) and len(frames) == 1:
        # A return leaves its target where it came from. A call would have left a way back.
        popped = memory.words_between(stack_pointer - memory.word, stack_pointer) if memory else ()
        links = [facts.registers[name] for name in ("x30", "lr") if name in facts.registers]
        if facts.program_counter in (links or popped):
            return Smash(None, facts.program_counter)
    for frame in frames[:MAX_FRAMES]:
        if frame.is_smashed:
            is_returning = frame is frames[0] and is_at_return(facts)
            saved = memory.words_between(stack_pointer, stack_pointer + memory.word) if memory else ()
            return Smash(frame.address, saved[0] if is_returning and saved else None)
    return None


def is_at_return(facts: Facts) -> bool:
    return facts.architecture == "x86_64" and facts.instruction.startswith((b"\xc3", b"\xf3\xc3"))


def working_words(target: Target, frames: int) -> tuple[int, ...]:
    """What the innermost frames keep on the stack. Some of it is left over from earlier calls."""
    inner = raw_frames(target)[: frames + 1]
    if not inner or not target.memory:
        return ()
    return target.memory.words_between(inner[0].stack_pointer, inner[-1].stack_pointer)


def words_in_hand(facts: Facts, target: Target) -> set[int]:
    """The registers, and the stack up to the code that made the failing call. The interpreter's is litter."""
    physical = [frame for frame in facts.native_run if not frame["inlined"]][:MAX_FRAMES]
    own = [index for index, frame in enumerate(physical) if is_significant(frame, facts.report)][:MAX_CALLERS]
    return {*facts.registers.values(), *working_words(target, own[-1] + 1 if own else 0)}
