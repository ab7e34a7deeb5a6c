"""The arguments and locals of the native frames that matter most."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from crashguard.binaries.source import CorruptError
from crashguard.collect.native.accesses import SourceLine
from crashguard.collect.native.describe import Describer, one_level
from crashguard.collect.native.machine import FrameMachine
from crashguard.collect.native.values import Value
from crashguard.facts import Facts
from crashguard.facts.symptoms import NULL_PAGES, is_at_stack_end, is_bad_jump, is_fault
from crashguard.report import bindings, cython_names, roles
from crashguard.report.code import leading_thread
from crashguard.report.types import Local, NativeFrame, Problem, Thread
from crashguard.symbols.dwarf import Place, Scope
from crashguard.symbols.dwarf.units import Die
from crashguard.symbols.dwarf.variables import TAG_PARAMETER, globals_of, variables_in
from crashguard.target.process import Target

STEP = "native variables"
MAX_FRAMES = 16  # Of the leading thread.
MAX_TURNS = 3  # Frames at one address.
MAX_OTHER_THREADS = 8
MAX_VARIABLES = 40  # For each frame, as is the next.
MAX_MEMBERS = 32
MAX_MEMBERS_OF_ONE = 12


def collect(facts: Facts, target: Target, placed: list[tuple[NativeFrame, Place]]) -> None:
    if target.locals not in ("types", "values"):
        return
    describer = Describer(target)
    # Numba's DWARF says that a variable is 0 once its last use has begun, so generated code has none.
    scopes = {id(frame): place.scope for frame, place in placed if place.scope and frame["library"]}
    described = []
    try:
        for reader in _chosen_frames(facts, target, scopes):
            try:
                described.append((reader.frame, reader.locals(describer)))
            except CorruptError as error:
                problem: Problem = {"step": STEP, "reason": f"{reader.frame['library']} is damaged: {error}"}
                facts.report["problems"] += [problem] * (problem not in facts.report["problems"])
    finally:  # What was read in time is kept, but only once it is free of secrets.
        for frame, found in described:
            describer.remove_echoes(found)
            if found:
                frame["locals"] = found


def _chosen_frames(facts: Facts, target: Target, scopes: dict[int, Scope]) -> Iterator[_FrameReader]:
    """The leading thread's innermost ones, then one of each other thread. Glue has none."""
    report, leading = facts.report, leading_thread(facts.report)
    grouped = {thread["same_as"] for thread in report["threads"]}  # These frames stand for many.
    others = (each for each in report["threads"] if each is not leading and each["native_id"] not in grouped)
    if leading:
        yield from islice(_readers(facts, target, leading, scopes), MAX_FRAMES)
    firsts = (next(_readers(facts, target, thread, scopes), None) for thread in others)
    yield from islice(filter(None, firsts), MAX_OTHER_THREADS)


def _readers(
    facts: Facts, target: Target, thread: Thread, scopes: dict[int, Scope]
) -> Iterator[_FrameReader]:
    machines = _machines(target, thread, scopes)
    glue = bindings.glue_in(thread["frames"]) if machines else {}
    fault = _Fault(facts) if thread["crashed"] else None
    turns = Counter[tuple[str | None, int]]()
    for frame in thread["frames"]:
        if frame["kind"] != "native" or id(frame) not in machines or id(frame) in glue:
            continue
        machine, scope = machines[id(frame)], scopes[id(frame)]
        turns[frame["address"], scope.die.end] += 1
        # A function that has run out of stack may not have stored its arguments yet.
        is_unready = fault and not machine.index and is_at_stack_end(facts)
        is_wanted = frame is thread["frames"][0] or not bindings.is_standard(frame)
        if is_wanted and not is_unready and turns[frame["address"], scope.die.end] <= MAX_TURNS:
            yield _FrameReader(frame, scope, machine, fault)


def _machines(target: Target, thread: Thread, scopes: dict[int, Scope]) -> dict[int, FrameMachine]:
    """By the `id` of each frame that has both DWARF and registers."""
    stack = target.threads.native_stacks.get(thread["native_id"] or 0)
    found: dict[int, FrameMachine] = {}
    index, callee, sharing = -1, None, list[NativeFrame]()
    if not (stack and target.memory):
        return found
    for frame in thread["frames"]:
        if frame["kind"] != "native":
            continue
        sharing.append(frame)
        if frame["inlined"]:
            continue
        later = range(index + 1, len(stack.frames))  # The report leaves out crashguard's own frames.
        index = next((at for at in later if hex(stack.frames[at].address) == frame["address"]), -1)
        if not stack.registers.by_number(index):
            break
        if scope := scopes.get(id(frame)):
            bias = stack.frames[index].address - int(frame["offset"] or "0", 16)
            machine = FrameMachine(target.memory, stack, index, scope, bias)
            if callee and callee.index + 1 == index:
                callee.caller = machine
            found |= {id(each): machine for each in sharing if id(each) in scopes}
            callee = machine
        sharing = []
    return found


class _Fault:
    """The crashed thread's failed access, if it had one."""

    def __init__(self, facts: Facts) -> None:
        self._run = facts.native_run
        self._is_access = is_fault(facts, "SIGSEGV", "SIGBUS") and not is_bad_jump(facts)
        self._address = None if facts.signal_code == "SI_KERNEL" else facts.fault_address

    def pointer_on(self, line: SourceLine, frame: NativeFrame) -> str | None:
        inside = next((self._run[:index] for index, each in enumerate(self._run) if each is frame), None)
        if not self._is_access or inside is None:
            return None
        # Code that was inlined from a header, such as Py_INCREF, counts as a part of the line.
        if all(each["inlined"] and (bindings.is_standard(each) or bindings.tool_of(each)) for each in inside):
            found = line.faulted_pointer(self._address, NULL_PAGES)
            if found or not inside:
                return found
        elif not all(roles.is_c_library(each["library"]) or bindings.is_standard(each) for each in inside):
            return None
        return None if self._address is None else line.faulted_argument(self._address)


class _FrameReader:
    def __init__(self, frame: NativeFrame, scope: Scope, machine: FrameMachine, fault: _Fault | None) -> None:
        self.frame, self._scope, self._machine, self._fault = frame, scope, machine, fault
        self._is_cython = (frame["function"] or "").startswith("__pyx_")
        self._own: dict[str, Value] = {}

    def locals(self, describer: Describer) -> list[Local]:
        arguments = set()
        for symbol, die in variables_in(self._scope).items():
            if name := self._written(symbol):
                self._own[name] = Value.of(die, self._scope.address, self._machine)
                arguments |= {name} if die.tag == TAG_PARAMETER else set()
        line = SourceLine(self.frame.get("source") or "", self._own, self._global, self._is_cython)
        faulted = self._fault.pointer_on(line, self.frame) if self._fault else None
        kept = sorted(self._own, key=lambda name: name not in line.named)[:MAX_VARIABLES]
        shown = {name: value for name, value in self._own.items() if name in kept}
        shown |= {path: value for path, value in line.named.items() if self._is_telling(path, value, faulted)}
        members = (each for name in kept for each in islice(self._members(name), MAX_MEMBERS_OF_ONE))
        shown |= dict(islice(members, MAX_MEMBERS))
        order = {name: index for index, name in enumerate(self._own)}
        found = []
        for name in sorted(shown, key=lambda name: order.get(re.split(r"[-.\[]", name)[0], len(order))):
            found.append(local := describer.describe(name, shown[name]))
            if name in arguments:
                local["argument"] = True
            if name == faulted:
                local["faulted"] = True
        return found

    def _written(self, symbol: str) -> str | None:
        """None for a variable that a compiler or a tool made."""
        name = cython_names.variable_name(symbol) if self._is_cython else symbol
        is_made = symbol in ("__func__", "__FUNCTION__", "__PRETTY_FUNCTION__", "__closure", "__in_chrg")
        return None if is_made or symbol.startswith("__for_") or not symbol.isidentifier() else name

    @staticmethod
    def _is_telling(path: str, value: Value, faulted: str | None) -> bool:
        """An array's elements are the program's data, unless they are pointers."""
        if path == faulted or value.type.kind == "pointer":
            return value.is_readable
        return "[" not in path and value.type.kind != "struct" and value.is_readable

    def _members(self, name: str) -> Iterator[tuple[str, Value]]:
        value = self._own[name]
        if value.type.name != "__Pyx_memviewslice":
            yield from one_level(name, value)
        elif shape := value.named("shape"):  # It does not say how many dimensions it has, but the line may.
            indexes = re.search(rf"\b{re.escape(name)}\[([^][()]*)\]", self.frame.get("source") or "")
            for axis in range(min(indexes[1].count(",") + 1 if indexes else 1, shape.type.count or 0)):
                yield f"{name}.shape[{axis}]", shape.element(axis)

    def _global(self, name: str) -> Value | None:
        """Only for the innermost frame, since the search is slow."""
        die = None if self._machine.index or self._is_cython else self._globals.get(name)
        return Value.of(die, self._scope.address, self._machine) if die else None

    @cached_property
    def _globals(self) -> dict[str, Die]:
        return globals_of(self._scope.die.unit)
