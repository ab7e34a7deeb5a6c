"""What a forked child lacks: its parent's other threads, and the memory that was not to be copied."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice, pairwise

from crashguard.facts import Facts
from crashguard.facts.fault import Fork
from crashguard.facts.symptoms import soft_limit
from crashguard.report.roles import is_interpreter, is_plumbing, is_runtime
from crashguard.target.memory import ProcessMemory
from crashguard.target.process import Target

MAX_STACKS = 256

_DESCRIPTOR_BYTES = 4096
_OUTER_FRAMES_BYTES = 16 << 10
_MAX_GUARD_BYTES = 1 << 20
_SELF = 2  # The word of glibc's x86-64 TCB that points at the TCB (tcbhead_t.self).


def examine_fork(facts: Facts, target: Target) -> Fork:
    fork = Fork(target.incident.threads_at_fork)
    if memory := target.memory:
        stacks = islice(_left_stacks(facts, target), MAX_STACKS)
        fork.thread_owners = {path for top in stacks for path in _owners(top, facts, target, memory)}
        fork.parent_has_address = _parent_has_address(facts, target)
    return fork


def _left_stacks(facts: Facts, target: Target) -> Iterator[int]:
    """The tops of thread stacks that no thread runs on. The child inherits them as they stood."""
    in_use = [
        stack.frames[0].stack_pointer for stack in target.threads.native_stacks.values() if stack.frames
    ]
    for guard, region in pairwise(facts.maps):
        is_guard = guard.permissions == "---p" and guard.end - guard.start <= _MAX_GUARD_BYTES
        is_stack = is_guard and guard.end == region.start and region.permissions == "rw-p" and not region.path
        if is_stack and not any(region.start <= pointer < region.end for pointer in in_use):
            yield region.end
            # The kernel joins a stack to the mapping above it, so also try the usual size.
            if (size := soft_limit(facts, "RLIMIT_STACK")) and region.start + size < region.end:
                yield region.start + size


def _owners(top: int, facts: Facts, target: Target, memory: ProcessMemory) -> set[str]:
    """The library that holds the thread's start routine, which is in its `struct pthread`."""

    def libraries(words: tuple[int, ...]) -> list[str]:
        regions = ((word, facts.maps.containing(word)) for word in words if word)
        found = (target.module_at(word) for word, region in regions if region and "x" in region.permissions)
        return [module.path for module in found if module]

    start = top - _DESCRIPTOR_BYTES
    words = memory.words_between(start, top)
    if facts.architecture == "x86_64":
        own = [i - _SELF for i, word in enumerate(words) if word == start + (i - _SELF) * memory.word]
        words = words[own[-1] :] if own else ()
    paths = libraries(words)
    if not paths or any(is_plumbing(path, facts.report) for path in paths):
        return set()  # No thread, or one of Python's.
    if all(map(is_runtime, paths)):  # std::thread starts in the C++ runtime, so take the outermost caller.
        outer = libraries(memory.words_between(start - _OUTER_FRAMES_BYTES, top, 2 * _OUTER_FRAMES_BYTES))
        paths = [p for p in outer if not is_runtime(p) and not is_interpreter(p, facts.report)][-1:]
    return {path for path in paths if not is_runtime(path) and not is_plumbing(path, facts.report)}


def _parent_has_address(facts: Facts, target: Target) -> bool:
    address, parent = facts.fault_address, facts.report["process"].get("parent")
    if not address or not parent or not target.live or facts.maps.containing(address):
        return False
    return target.live.other(parent["pid"] or 0).keeps_from_children(address)
