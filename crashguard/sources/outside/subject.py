"""What a running process and a core file have in common: memory and registers in, a `Record` out."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Container

from crashguard.binaries.elf import ElfFile
from crashguard.facts.memory import MemoryMap
from crashguard.sources.outside.c_library import CLibrary
from crashguard.sources.outside.exports import Exports
from crashguard.sources.outside.frames import Frames
from crashguard.sources.outside.interpreter import Interpreter, NoPythonError, OtherPythonError, ThreadState
from crashguard.sources.outside.registers import CPU, Registers
from crashguard.sources.outside.unwinder import Unwinder, register_names
from crashguard.sources.record import Record
from crashguard.target.memory import ProcessMemory, UnreadableError
from crashguard.target.procfs import path_of, text_of
from crashguard.target.threads import PythonStack, RawPythonFrame, RawThread

# As in the handler.
KEPT_AT_EACH_END = 512
OWN_DETAILED_FRAMES, OTHER_DETAILED_FRAMES, MAX_DETAILED_THREADS = 64, 16, 32


class Subject:
    def __init__(
        self,
        memory: ProcessMemory,
        maps: MemoryMap,
        auxiliary: dict[int, int],
        executable: Callable[[], ElfFile | None],
    ) -> None:
        self.memory, self.unwinder = memory, Unwinder(memory, maps, auxiliary)
        self.record = record = Record.blank(maps)
        record.set_blob("registers", " ".join(register_names()))
        record.set_blob("machine", CPU.name)
        record.add_entries(self.unwinder.libraries())
        exports = Exports(record.modules, memory, executable)
        self.c_library = CLibrary(exports, memory)
        self.unwinder.locate_musl(self.c_library.address_in_musl)
        self.interpreter: Interpreter | None = None
        self.obstacle: str | None = None  # Why the frames of a Python that is there cannot be read.
        try:
            self.interpreter = Interpreter(exports, memory)
            record.layout = self.interpreter.layout
        except NoPythonError:
            pass
        except OtherPythonError as error:
            self.obstacle = str(error)

    def add_thread(self, thread: RawThread, registers: Registers, is_first: bool = False) -> None:
        threads = self.record.threads
        thread.registers = {
            name: registers.values[name] for name in register_names() if name in registers.values
        }
        if CPU.name == "x86_64":  # Elsewhere `struct pthread` lies below the thread pointer.
            thread.ident = registers.thread_pointer
        threads.by_id[thread.id] = thread
        # What the variables of a thread that goes on point to may change before it is read.
        is_detailed = len(threads.native_stacks) < MAX_DETAILED_THREADS and thread.activity != "progressing"
        detail = OTHER_DETAILED_FRAMES if is_detailed else 0
        self.record.add_entries(
            self.unwinder.stack(thread.id, registers, OWN_DETAILED_FRAMES if is_first else detail)
        )

    def thread_states(self, ids: Container[int]) -> tuple[list[ThreadState], bool]:
        """With their ids, among those of the process. Also whether they are all."""
        found = []
        try:
            for state in self.interpreter.thread_states() if self.interpreter else ():
                # Some versions keep none, and some keep the parent's after a fork.
                own = (
                    state.native_id if state.native_id in ids else self.c_library.thread_id(state.ident, ids)
                )
                found.append(state._replace(native_id=own))
        except UnreadableError:
            return found, False
        return found, self.interpreter is not None

    def _python_stack(self, state: ThreadState, frames: Frames) -> PythonStack:
        walk, depth = frames.of_thread(state.address), 0
        inner: list[RawPythonFrame] = []
        outer: deque[RawPythonFrame] = deque(maxlen=KEPT_AT_EACH_END)
        try:
            for depth, frame in enumerate(walk, 1):
                (inner if depth <= KEPT_AT_EACH_END else outer).append(frame)
        except UnreadableError:
            self.record.add_problem("Python frames", "a thread's chain of frames is broken, or too deep")
        kept, places = [*inner, *outer], self.record.threads.places
        for frame in kept:
            if (frame.code, frame.offset) not in places and (place := frames.place(frame)):
                places[frame.code, frame.offset] = place
        return PythonStack(
            kept,
            depth - len(kept),
            KEPT_AT_EACH_END,
            state.ident,
            state.native_id,
            state.is_attached,
            state.address,
        )

    def add_python_stacks(self) -> None:
        """After the threads."""
        record, threads = self.record, self.record.threads
        states, threads.has_all_python_stacks = self.thread_states(threads.by_id)
        if not self.interpreter:
            return
        if not threads.has_all_python_stacks:
            record.add_problem("Python frames", "the list of threads cannot be read to its end")
        frames = Frames(self.interpreter.heap, self.interpreter.layout)
        threads.places = {}
        threads.python_stacks = [self._python_stack(state, frames) for state in states]
        for state in states:
            if (thread := threads.by_id.get(state.native_id)) and not thread.ident:
                thread.ident = state.ident
        record.is_finalizing = self.interpreter.is_finalizing()

    def describe(self, initial_environment: bytes) -> None:
        """All that need not be read at one moment."""
        record, handover, library = self.record, self.record.handover, self.c_library
        environment = library.environment() or initial_environment
        record.set_blob("variables", environment)
        record.set_blob("initial variables", initial_environment)
        variables = dict(path_of(entry).partition("=")[::2] for entry in environment.split(b"\0"))
        handover.user, handover.home = (
            variables.get("USER") or variables.get("LOGNAME"),
            variables.get("HOME"),
        )
        handover.folder = variables.get("PWD", "/")
        if version := library.text(self.unwinder.constant_of(library.address("gnu_get_libc_version"))):
            handover.libc = f"glibc {text_of(version[:20])}"
        if self.interpreter:
            self.interpreter.describe(handover)
            record.minor_version = self.interpreter.minor
        elif self.obstacle:
            record.add_problem("Python frames", self.obstacle, "python-frames")
