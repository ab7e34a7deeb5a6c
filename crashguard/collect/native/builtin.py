"""The built-in function that the interpreter was calling, where a tail call has taken its frame away."""

from __future__ import annotations

import contextlib
from types import CodeType

from crashguard.collect.source_lines import Sources
from crashguard.facts import Facts
from crashguard.report.roles import is_plumbing, is_runtime
from crashguard.report.types import Builtin
from crashguard.target.memory import UnreadableError
from crashguard.target.objects.frames import MAX_SLOTS, slot_names
from crashguard.target.objects.heap import Heap, Object, heap_of
from crashguard.target.process import LiveFrame, Target

MAX_STACK = 64  # Slots of a Python frame's value stack.

# In CPython's Objects/methodobject.c and descrobject.c. Each needs its callable after the call.
_CALLERS = ("cfunction_call", "cfunction_vectorcall_", "method_vectorcall_")
_ITERATORS = ("map_next", "filter_next")  # An optimized build has those inlined into these.
_ENDINGS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE")
_JUMPS = ("JUMP_FORWARD", "JUMP_ABSOLUTE", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT")


def collect(facts: Facts, target: Target) -> None:
    python = next((frame for frame in facts.frames if frame["kind"] == "python"), None)
    live = next((each for each in target.python_frames if each.frame is python), None)
    if live and (heap := heap_of(target)):
        search = _Search(facts, target, heap)
        with contextlib.suppress(UnreadableError):
            if builtin := search.in_registers() or search.on_value_stack(live):
                live.frame["calling"] = builtin


class _Search:
    def __init__(self, facts: Facts, target: Target, heap: Heap) -> None:
        self._facts, self._target, self._heap = facts, target, heap

    def _callable(self, address: int) -> Object | None:
        found = self._heap.object_or_none(address)
        return found if found and found.is_a("builtin_function_or_method", "method_descriptor") else None

    def _builtin(self, address: int) -> Builtin | None:
        """Only one of an extension."""
        layout, memory, report = self._heap.layout, self._heap.memory, self._facts.report
        if not (callable := self._callable(address)):
            return None
        field = layout.descriptor_method if callable.is_a("method_descriptor") else layout.builtin_method
        name, function = memory.words(callable.integer(field), 2) if field else (0, 0)
        module = self._target.module_at(function)
        if not module or is_runtime(module.path) or is_plumbing(module.path, report):
            return None
        return {"function": memory.c_string(name), "library": module.path}

    def in_registers(self) -> Builtin | None:
        """This finds one that `map` or `sorted` called too, but needs the interpreter's symbols."""
        stack = self._target.threads.native_stacks.get(self._target.incident.thread)
        physical = [frame for frame in self._facts.native_run if not frame["inlined"]]
        index = next(
            (
                at
                for at, frame in enumerate(physical)
                if (frame["function"] or "").startswith(_CALLERS + _ITERATORS)
            ),
            0,
        )
        if not stack or not index or hex(stack.frames[index].address) != physical[index]["address"]:
            return None
        held, callers = stack.registers.by_number(index), stack.registers.by_number(index + 1)
        found = set(filter(self._callable, held.values()))
        # A register that has the same value in the caller may never have been this frame's.
        if len(found) > 1 or (physical[index]["function"] or "").startswith(_ITERATORS):
            found &= {value for _, value in held.items() - callers.items()}
        return self._builtin(found.pop()) if len(found) == 1 else None

    def on_value_stack(self, live: LiveFrame) -> Builtin | None:
        """Slots below the call's hold calls that are yet to be made, and those above it are stale."""
        layout, memory = self._heap.layout, self._heap.memory
        variables = len(slot_names(self._heap.object_at(live.code)))
        start = live.address + layout.frame_slots + variables * memory.word
        slots = [
            word & ~layout.frame_tag_bits
            for word in memory.words_between(start, start + MAX_STACK * memory.word)
        ]
        if variables >= MAX_SLOTS or not any(map(self._builtin, slots)):
            return None
        code = Sources(self._target).code_of(live.frame["file"] or "", live.code)
        raws = (raw for stack in self._target.threads.python_stacks for raw in stack.frames)
        offset = next(raw.offset for raw in raws if raw.address == live.address)
        slot = _callables_slot(code, offset) if code else None
        # Versions differ in whether a NULL stands before the callable or after it.
        return None if slot is None else self._builtin(next(filter(None, slots[slot : slot + 2]), 0))


def _callables_slot(code: CodeType, offset: int) -> int | None:
    """Where the call at this offset starts on the value stack, which is where its result will be."""
    import dis

    listing = dis.Bytecode(code)
    steps = list(listing)
    index_of = {step.offset: index for index, step in enumerate(steps)}
    wanted = max(index for at, index in index_of.items() if at <= offset)
    name = steps[wanted].opname
    if not name.startswith(("CALL", "PRECALL")) or "INTRINSIC" in name:
        return None
    handlers = getattr(listing, "exception_entries", ())  # From Python 3.11.
    pending = [(0, 0), *((index_of[each.target], each.depth + 1 + each.lasti) for each in handlers)]
    seen = set()
    while pending:
        index, depth = pending.pop()
        if index in seen or index >= len(steps):
            continue
        seen.add(index)
        step = steps[index]
        # A generator starts by popping a value that no instruction has pushed.
        after = max(depth + dis.stack_effect(step.opcode, step.arg, jump=False), 0)
        if index == wanted:
            return after - (2 if name == "PRECALL" else 1)
        if step.opcode in (*dis.hasjrel, *dis.hasjabs) and step.opname != "END_ASYNC_FOR":
            pending.append(
                (index_of[step.argval], depth + dis.stack_effect(step.opcode, step.arg, jump=True))
            )
        if step.opname not in (*_ENDINGS, *_JUMPS):
            pending.append((index + 1, after))
    return None
