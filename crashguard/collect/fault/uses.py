"""The objects that a thread's Python code is at work on, by the names that its source has for them."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from itertools import islice
from os.path import basename
from typing import NamedTuple

from crashguard.facts import Facts
from crashguard.report.roles import frames_of, is_users_own
from crashguard.report.types import Thread
from crashguard.target.memory import UnreadableError
from crashguard.target.objects import containers
from crashguard.target.objects.attributes import attribute_address
from crashguard.target.objects.frames import RunningFrame
from crashguard.target.objects.heap import Heap
from crashguard.target.process import LiveFrame, Target

MAX_FRAMES = 64  # Of each thread.
MAX_WORKING_FRAMES = 6
MAX_NAMES = 24  # In one statement.
MAX_STATEMENTS = 40  # In one frame.
MAX_GLOBALS_SEARCHED = 2000

# A string, a comment, or a dotted name and what follows it.
_TOKEN = r"""'[^']*'|"[^"]*"|#.*|(?<![\w.])([^\W\d][\w.]*)\s*(\(|=(?!=))?"""
# A method that ends or moves its object, and a function that ends its argument, as in FPDF_CloseDocument.
_RELEASES_SELF = (
    r"(?i)(?:close|free|destroy|dispose|release|finali[sz]e|term(?:inate)?|unmap|resize|__exit__)$"
)
_RELEASES_ARGUMENT = (
    r"(?:close|c?free|destroy|dispose|release|finali[sz]e|munmap|\w+ delete)(?: \w+)?$|delete \w+$"
)
_ASKS = ("get ", "is ", "has ", "find ", "count ")


class Use(NamedTuple):
    name: str | None  # None for a value that no variable holds.
    address: int  # The object may be dead.
    place: str
    call: str | None = None  # The function or method that is applied to it.
    callee: int = 0  # That function, where a name leads to it.
    is_receiver: bool = False
    has_run: bool = True

    @property
    def releases(self) -> bool:
        if not self.has_run or not self.call:
            return False
        if self.is_receiver:
            return bool(re.match(_RELEASES_SELF, self.call))
        words = " ".join(re.findall(r"[A-Z]?[a-z\d]+|[A-Z]+(?![a-z])", self.call)).lower()
        return bool(re.search(rf"\b(?:{_RELEASES_ARGUMENT})", words)) and not words.startswith(_ASKS)


def live_frames(thread: Thread, facts: Facts, target: Target) -> Iterator[LiveFrame]:
    """Innermost first. The target's own list lacks those of a thread whose stack is the same as another's."""
    shown = {(f["file"], f["line"]): f for f in frames_of(thread, facts.report) if f["kind"] == "python"}
    stacks = (s for s in target.threads.python_stacks if s.ident == thread["ident"])
    for raw in [raw for stack in stacks for raw in stack.frames][:MAX_FRAMES]:
        place = target.threads.places.get((raw.code, raw.offset))
        if place and (frame := shown.get((place.file, place.line))):
            yield LiveFrame(frame, thread, raw.address, raw.code)


def working_frames(thread: Thread, facts: Facts, target: Target) -> list[LiveFrame]:
    """The innermost of the user's own, whose names mean most to the user, and those that it called."""
    frames = list(live_frames(thread, facts, target))
    own = next((index for index, live in enumerate(frames) if is_users_own(live.frame)), None)
    return frames[:MAX_WORKING_FRAMES] if own is None else [frames[own], *frames[:own][:MAX_WORKING_FRAMES]]


def place_of(live: LiveFrame, line: int | None = None) -> str:
    return f"{basename(live.frame['file'] or '?')}:{line or live.frame['line']}"


def current_uses(frames: list[LiveFrame], heap: Heap) -> list[Use]:
    """What each frame's line names, and then what it has on its value stack."""
    named, unnamed = list[Use](), list[Use]()
    for live in frames:
        with contextlib.suppress(UnreadableError):
            names = _Names(heap, live)
            named += names.uses(live.frame["source"] or "", place_of(live))
            unnamed += [Use(None, each.address, place_of(live)) for each in names.frame.temporaries()]
    return named + unnamed


def earlier_uses(live: LiveFrame, heap: Heap) -> Iterator[Use]:
    """By the frame's earlier statements, latest first, of the names that still mean what they did then."""
    from crashguard.collect.fault.statements import earlier_code  # It imports `ast`.

    with contextlib.suppress(UnreadableError):
        names, rebound = _Names(heap, live), list[str]()
        for line, text, has_run in islice(earlier_code(live.frame), MAX_STATEMENTS):
            targets = text.partition(" = ")[0] if re.match(r"[\w., ()]+ = ", text) else ""
            rebound += [f"{name}." for name in re.findall(r"[\w.]+", targets)]
            for use in names.uses(text, place_of(live, line)):
                if not f"{use.name}.".startswith(tuple(rebound)):
                    yield use._replace(has_run=has_run)


class _Names:
    def __init__(self, heap: Heap, live: LiveFrame) -> None:
        self._heap, self.frame = heap, RunningFrame(heap, live)
        self._variables = self.frame.variables()
        self._globals = containers.entries(self.frame.globals(), MAX_GLOBALS_SEARCHED)

    def uses(self, text: str, place: str) -> Iterator[Use]:
        """An argument goes with the last call that was opened before it."""
        call, callee = None, 0
        for dotted, sign in islice(filter(lambda token: token[0], re.findall(_TOKEN, text)), MAX_NAMES):
            parts = dotted.rstrip(".").split(".")
            found = list(self._follow(parts)) if sign != "=" else []
            if sign == "(":
                call, callee = parts[-1], found[-1] if len(found) == len(parts) else 0
                if receiver := self._receiver_of(callee):
                    yield Use(None, receiver[0], place, receiver[1], callee, True)
            for count, address in enumerate(found, 1):
                is_receiver = sign == "(" and count == len(parts) - 1
                is_applied = is_receiver or (sign != "(" and count == len(parts))
                name = ".".join(parts[:count])
                yield Use(name, address, place, *((call, callee, is_receiver) if is_applied else ()))

    def _receiver_of(self, callee: int) -> tuple[int, str] | None:
        """The object and name of a native method that was bound earlier, as a callback is."""
        with contextlib.suppress(UnreadableError):
            layout = (method := self._heap.object_at(callee)).expect("builtin_function_or_method")
            name = self._heap.memory.c_string(
                self._heap.memory.integer(method.integer(layout.builtin_method))
            )
            if not (receiver := method.field(layout.builtin_self)).is_a("module"):
                return receiver.address, name
        return None

    def _follow(self, parts: list[str]) -> Iterator[int]:
        address = self._variables.get(parts[0]) or containers.find(self._heap, self._globals, parts[0])
        with contextlib.suppress(UnreadableError):
            for name in [*parts[1:], None]:
                if not address:
                    return
                yield address
                address = attribute_address(self._heap.object_at(address), name) if name else 0
