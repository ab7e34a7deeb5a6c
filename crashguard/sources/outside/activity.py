"""Watch a running process for a moment, to tell which threads wait, spin or make progress."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Hashable

from crashguard.report.blank import blank_thread, python_frame
from crashguard.report.types import Activity
from crashguard.sources.outside.frames import Frames
from crashguard.sources.outside.subject import Subject
from crashguard.sources.outside.tasks import Task, Tasks
from crashguard.target.memory import UnreadableError
from crashguard.target.objects import containers
from crashguard.target.objects.attributes import dict_entries, slots
from crashguard.target.objects.frames import RunningFrame
from crashguard.target.objects.heap import Heap, Object
from crashguard.target.objects.variables import CODE_LAYOUTS
from crashguard.target.process import LiveFrame
from crashguard.target.threads import RawPythonFrame

SHORTEST, LONGEST = 0.05, 0.3  # Seconds. Only a thread that seems to spin takes the longer.
INTERVAL = 0.008
LEAST_LOOKS = 3  # At a thread that has run.
WATCHED_FRAMES = 4
BUSY_TICKS = 3  # Of CPU time, of 10 ms each.
MAX_ATTRIBUTES = 32

_ITERATORS = ("iterator", "enumerate", "count")


class _Seen:
    def __init__(self, task: Task, ticks: int) -> None:
        self.task, self.first_ticks, self.ticks = task, ticks, ticks
        self.looks = 0  # Since it was first seen to have run.
        self.is_always_running = task.state == "R"
        self.has_progressed = self.is_in_python = False
        self.places: set[tuple[int, int]] = set()
        self.variables: dict[tuple[int, int], dict[str, Hashable]] = {}  # By frame and code.

    @property
    def activity(self) -> Activity:
        is_busy = self.is_always_running or self.ticks - self.first_ticks >= BUSY_TICKS
        if self.has_progressed or (len(self.places) > 1 and not is_busy):
            return "progressing"
        return "waiting" if not is_busy else "spinning" if self.is_in_python else "running"


class Watch:
    """It stops nothing, so what it reads may be torn: that can only make a thread seem to move."""

    def __init__(self, tasks: Tasks) -> None:
        self._tasks, self._start = tasks, time.monotonic()
        self._seen = {task.id: _Seen(task, tasks.cpu_ticks(task.id)) for task in tasks.alive()}

    def finish(self, subject: Subject) -> dict[int, Activity]:
        """By the ids that the process has for its threads."""
        while True:
            self._look(subject)
            passed, ran = time.monotonic() - self._start, [each for each in self._seen.values() if each.looks]
            undecided = [each for each in ran if not each.has_progressed]
            may_spin = any(each.is_in_python and each.ticks > each.first_ticks for each in undecided)
            is_early = passed < (LONGEST if may_spin else SHORTEST)
            if not is_early and all(each.looks >= LEAST_LOOKS for each in undecided):
                return {each.task.own_id: each.activity for each in self._seen.values()}
            time.sleep(INTERVAL)

    def _look(self, subject: Subject) -> None:
        ran: dict[int, _Seen] = {}
        for id, seen in self._seen.items():
            task = self._tasks.task(id) or seen.task
            if seen.looks or task.state == "R" or task.switches != seen.task.switches:
                seen.looks += 1
                seen.ticks = self._tasks.cpu_ticks(id)
                ran[task.own_id] = seen
            seen.is_always_running &= task.state == "R"
        if not ran or not (interpreter := subject.interpreter):
            return
        subject.memory.forget()
        frames = Frames(interpreter.heap, interpreter.layout)
        for state in subject.thread_states({each.task.own_id for each in self._seen.values()})[0]:
            if (its := ran.get(state.native_id)) and not its.has_progressed:
                _compare(its, frames.innermost(state.address, WATCHED_FRAMES), interpreter.heap)


def _compare(seen: _Seen, frames: list[RawPythonFrame], heap: Heap) -> None:
    seen.is_in_python |= bool(frames)
    seen.places.update((frame.code, frame.offset) for frame in frames[:1])
    for frame in frames:
        with contextlib.suppress(UnreadableError):
            live = LiveFrame(python_frame(None, None, None), blank_thread(), frame.address, frame.code)
            before = seen.variables.setdefault((frame.address, frame.code), {})
            for name, state in _variables(RunningFrame(heap, live), heap).items():
                seen.has_progressed |= before.setdefault(name, state) != state


def _variables(frame: RunningFrame, heap: Heap) -> dict[str, Hashable]:
    """Its own, the globals that it names, and the iterators of its loops."""
    named, module = frame.variables(), containers.entries(frame.globals(), 1000)
    named |= {name: containers.find(heap, module, name) for name in frame.global_names()[:MAX_ATTRIBUTES]}
    named |= {
        f"<{each.type.name} {index}>": each.address
        for index, each in enumerate(frame.temporaries())
        if each.type.name.endswith(_ITERATORS)
    }
    objects = ((name, heap.object_or_none(address)) for name, address in named.items())
    return {name: _state(value) for name, value in objects if value and not value.is_a(*CODE_LAYOUTS)}


def _state(value: Object) -> Hashable:
    """Its first fields hold a number's value, a container's length and an iterator's position."""
    heap, head = value.heap, value.heap.layout.object_head
    size = min(max(value.type.basic_size - head, 0) + 4 * value.is_a("int"), 4 * heap.word)
    fields = heap.memory.read_up_to(value.address + head, size)
    if value.is_a("int", "float"):  # Equal ones come and go.
        return fields
    with contextlib.suppress(UnreadableError):
        held = [address for _, address in (*dict_entries(value, MAX_ATTRIBUTES), *slots(value))]
        numbers = (each for each in map(heap.object_or_none, held) if each and each.is_a("int", "float"))
        return value.address, fields, tuple(map(_state, numbers))
    return value.address, fields
