"""Read a running process into a `Record`, and leave it as it was."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable

from crashguard.binaries.elf import ElfFile, architecture, open_elf
from crashguard.binaries.source import CorruptError, file_start
from crashguard.collect.locals import copy_locals
from crashguard.facts.memory import MemoryMap
from crashguard.report.errors import InputError
from crashguard.report.types import Activity
from crashguard.sources.outside.activity import Watch
from crashguard.sources.outside.registers import CPU, Registers
from crashguard.sources.outside.stopping import Hold, with_tracer
from crashguard.sources.outside.subject import Subject
from crashguard.sources.outside.tasks import Task, Tasks, field_of, number_of
from crashguard.sources.outside.unwinder import parse_auxiliary_vector
from crashguard.sources.record import Record
from crashguard.target.memory import WORD, CopiedMemory, ProcessMemory
from crashguard.target.process import Incident
from crashguard.target.procfs import PF_FORKNOEXEC, LiveProcess, parse_maps, parse_stat, path_of, read_text
from crashguard.target.threads import NativeStack, RawThread

MAX_TRIES = 5  # To read a stack between two turns of a thread that is not held.


class NotPythonError(InputError):
    pass


class GoneError(InputError):
    pass


def read_process(pid: int, locals: str, meanwhile: Callable[[], object]) -> tuple[Record, ProcessMemory]:
    """`meanwhile` has something to do between the two looks. Raises InputError or PermissionError."""
    try:
        return _Attachment(pid, locals).read(meanwhile)
    except (FileNotFoundError, ProcessLookupError):
        raise GoneError(f"process {pid} has ended") from None


class _Attachment:
    def __init__(self, pid: int, locals: str) -> None:
        status = read_text(f"/proc/{pid}/status")
        if not status:
            raise GoneError(f"there is no process {pid}")
        self._pid = pid = number_of(status, "Tgid")  # It may have been given a thread's id.
        self._tasks, self._locals = Tasks(pid), locals
        if pid == os.getpid():
            raise NotPythonError(f"process {pid} is this command itself")
        if not (threads := self._tasks.alive()):
            raise GoneError(f"process {pid} has ended, and waits for its parent to notice")
        if tracer := number_of(status, "TracerPid"):
            name = read_text(f"/proc/{tracer}/comm").strip()
            raise InputError(f"process {pid} is already traced by {name} (pid {tracer}); detach that first")
        self._name, self._own_pid = threads[0].name, number_of(status, "NStgid", pid)
        self._folder = f"/proc/{threads[0].id}"  # The main thread's is empty once that has ended.
        if not field_of(read_text(f"{self._folder}/status"), "VmSize"):
            raise NotPythonError(f"process {pid} ({self._name}) is a thread of the kernel")
        self._memory = CopiedMemory(os.open(f"{self._folder}/mem", os.O_RDONLY))
        self._root_link = os.readlink(f"{self._folder}/root")

    def _file(self, name: str) -> bytes:
        with open(f"{self._folder}/{name}", "rb") as file:
            return file.read()

    def _as_it_sees(self, path: str) -> str:
        """After `chroot`, /proc gives paths from our root."""
        inside = path.removeprefix(self._root_link)
        return inside if inside.startswith("/") else path

    def _executable(self) -> ElfFile | None:
        with contextlib.suppress(CorruptError, OSError):
            return open_elf(f"{self._folder}/exe")
        return None

    def _subject(self, maps: bytes) -> Subject:
        regions = parse_maps(path_of(maps))
        if self._root_link != "/":
            regions = MemoryMap(
                each._replace(path=each.path and self._as_it_sees(each.path)) for each in regions
            )
        self._memory.forget()
        return Subject(self._memory, regions, parse_auxiliary_vector(self._file("auxv")), self._executable)

    def read(self, meanwhile: Callable[[], object]) -> tuple[Record, ProcessMemory]:
        header = file_start(f"{self._folder}/exe", 20)
        if len(header) == 20 and architecture(header)[:2] != (CPU.machine, 8 * WORD):
            raise NotPythonError(f"process {self._pid} ({self._name}) is not a program for {CPU.name}")
        watch, maps = Watch(self._tasks), self._file("maps")
        subject = self._subject(maps)
        if not subject.interpreter and not subject.obstacle:
            if not self._tasks.alive():
                raise ProcessLookupError
            raise NotPythonError(f"process {self._pid} ({self._name}) is not Python")
        meanwhile()
        activities = watch.finish(subject)
        if (now := self._file("maps")) != maps:
            subject = self._subject(now)
        with_tracer(lambda: self._copy(subject, activities))
        if not subject.record.threads.by_id:
            raise ProcessLookupError
        self._describe(subject)
        return subject.record, self._memory

    def _copy(self, subject: Subject, activities: dict[int, Activity]) -> None:
        """The process waits for this."""
        record, hold, threads = subject.record, Hold(self._tasks), self._tasks.alive()
        hold.stop(threads)
        # Until then it could start more.
        threads += filter(None, map(self._tasks.task, set(self._tasks.ids()) - {each.id for each in threads}))
        left = threads = [task for task in threads if task.is_alive]
        record.threads.moving = {task.own_id for task in threads if activities.get(task.own_id) != "waiting"}
        before: dict[int, Task | None] = {}
        for _ in range(MAX_TRIES):
            before |= {task.id: self._tasks.task(task.id) for task in left if not hold.is_held(task.id)}
            registers = {task.id: hold.registers_of(task.id) for task in left}
            self._memory.forget()
            subject.unwinder.forget_pages()
            for task in left:
                thread = RawThread(task.own_id, 0, True, name=task.name)
                thread.activity = activities.get(task.own_id)
                subject.add_thread(thread, registers[task.id] or Registers({}))
            subject.add_python_stacks()
            self._copy_locals(subject)
            left = [t for t in threads if not hold.is_held(t.id) and self._has_run(t, before.get(t.id))]
            if not left:
                break
            record.threads.moving.update(task.own_id for task in left)
        for task in left:
            _doubt(record, task.own_id)
        if hold.refusal:
            reason = f"ptrace is refused ({os.strerror(hold.refusal)}), so running threads have none"
            record.add_problem("native frames", reason)

    def _has_run(self, task: Task, before: Task | None) -> bool:
        now = self._tasks.task(task.id)
        return not before or not now or now.state == "R" or now.switches != before.switches

    def _copy_locals(self, subject: Subject) -> None:
        """Once the process goes on, only the objects of a thread that waits stay as they are."""
        if subject.interpreter:
            copy_locals(subject.interpreter.heap, subject.record.threads, self._locals)

    def _describe(self, subject: Subject) -> None:
        record, system = subject.record, os.uname()
        subject.describe(self._file("environ"))
        for name in ("status", "limits", "cmdline", "cgroup"):
            record.set_blob(name, self._file(name))
        record.set_blob("stat", read_text(f"/proc/{self._pid}/stat"))
        for name in ("cwd", "exe"):
            record.set_blob(name, self._as_it_sees(os.readlink(f"{self._folder}/{name}")))
        record.set_blob("host", system.nodename)
        record.set_blob("kernel", system.release)
        record.set_blob("machine", system.machine)
        stat = parse_stat(record.text("stat"))
        main = record.threads.by_id.get(self._own_pid) or next(iter(record.threads.by_id.values()))
        record.incident = Incident(
            "snapshot",
            self._own_pid,
            main.id,
            main.ident,
            time.time_ns(),
            time.clock_gettime_ns(time.CLOCK_BOOTTIME),
            word_size=WORD,
            threads_at_fork=int(bool(stat and stat.flags & PF_FORKNOEXEC)),
        )
        record.origin, record.live = "attach", LiveProcess(self._pid)
        record.handover.first_use, record.handover.locals = time.time(), self._locals
        is_apart = os.readlink(f"{self._folder}/ns/mnt") != os.readlink("/proc/self/ns/mnt")
        record.root = f"{self._folder}/root" if is_apart or self._root_link != "/" else ""


def _doubt(record: Record, id: int) -> None:
    """It ran while its stack was read."""
    record.threads.by_id[id].is_still = False
    if stack := record.threads.native_stacks.get(id):
        record.threads.native_stacks[id] = NativeStack(stack.frames[:1])
