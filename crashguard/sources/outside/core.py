"""Read a core file into a `Record`."""

from __future__ import annotations

import os
import re
import signal
from itertools import groupby

from crashguard.binaries.source import FileSource
from crashguard.facts.memory import MemoryMap, Module
from crashguard.report.errors import InputError
from crashguard.report.types import Evidence
from crashguard.report.words import byte_size
from crashguard.sources.outside.core_file import CoreFile
from crashguard.sources.outside.core_memory import CoreMemory
from crashguard.sources.outside.packed import open_core
from crashguard.sources.outside.registers import CPU, Registers, from_sets
from crashguard.sources.outside.subject import Subject
from crashguard.sources.outside.unwinder import AT_EXECFN, AT_PHDR, AT_SYSINFO_EHDR, parse_auxiliary_vector
from crashguard.sources.record import Record
from crashguard.target.memory import WORD, ProcessMemory
from crashguard.target.process import Incident
from crashguard.target.procfs import PF_FORKNOEXEC
from crashguard.target.threads import RawThread

MAX_ARGUMENT_BYTES = 8 << 20  # With the environment.
LONGEST_INSTRUCTION = 16

# Those whose default action is a core (signal(7)). With any other, a debugger has written it.
_FATAL = "QUIT ILL TRAP ABRT BUS FPE SEGV XCPU XFSZ SYS"
_SYSTEMD_NAME = r"core\..*\.[0-9a-f]{32}\.\d+\.(\d{16})(\.\w+)?"  # It ends in microseconds.


def read_core(path: str, executable: str | None, root: str, locals: str) -> tuple[Record, ProcessMemory]:
    """Raises InputError or OSError."""
    core = CoreFile(open_core(path), path)
    auxiliary = parse_auxiliary_vector(core.auxiliary)
    own = next((each.path for each in core.files if each.start <= auxiliary.get(AT_PHDR, 0) < each.end), "")
    memory = CoreMemory(core, root, {own: os.path.abspath(executable)} if executable else {})
    program = region.path or "" if (region := memory.maps.containing(auxiliary.get(AT_PHDR, 0))) else ""
    if executable:
        FileSource(executable)  # For its error.
        if not memory.file(program) and program in memory.unusable:
            raise InputError(f"{executable} is not the program that {path} is of, which was {own}")
    subject = Subject(memory, memory.maps, auxiliary, lambda: memory.file(program))
    record = subject.record
    _add_threads(subject, core, memory)
    command, environment = _start_up_strings(memory, core, auxiliary)
    subject.describe(environment)
    record.set_blob("cmdline", command)
    record.set_blob("exe", program)
    record.origin, record.root, record.handover.locals = "core", root, locals
    record.written = os.stat(path).st_mtime
    if named := re.fullmatch(_SYSTEMD_NAME, os.path.basename(path)):
        record.incident = record.incident._replace(real_time=1000 * int(named[1]))
    record.maps = _named(memory.maps, auxiliary, subject.c_library.variable("__curbrk"))
    record.modules += _unread_modules(record.maps, record.modules)
    record.is_from_elsewhere = bool(root or memory.unusable)
    _add_problems(subject, core, memory)
    return record, memory


def _add_threads(subject: Subject, core: CoreFile, memory: CoreMemory) -> None:
    record, first = subject.record, next(iter(core.threads))
    registers = {id: from_sets(sets) for id, sets in core.threads.items()}
    if core.signal and core.signal.number in (getattr(signal, f"SIG{name}") for name in _FATAL.split()):
        registers[first], record.signal = subject.unwinder.beyond_handlers(registers[first], core.signal)

    def lose_if_missed(before: int, *evidence: Evidence) -> None:
        record.lost.update(evidence if memory.misses > before else ())

    for id in registers:
        misses = memory.misses
        subject.add_thread(RawThread(id, 0, True), registers[id], is_first=id == first)
        lose_if_missed(misses, "native-frames" if id == first else "other-threads")
    misses = memory.misses
    subject.add_python_stacks()
    lose_if_missed(misses, "python-frames")
    if record.signal:
        misses = memory.misses
        _add_last_moment(subject, registers[first])
        lose_if_missed(misses, "message")
    record.incident = Incident(
        "crash" if record.signal else "snapshot",
        core.pid,
        first,
        record.threads.by_id[first].ident,
        errno=subject.c_library.errno(registers[first].thread_pointer),
        word_size=WORD,
        threads_at_fork=int(bool(core.task_flags & PF_FORKNOEXEC)),
    )


def _add_last_moment(subject: Subject, registers: Registers) -> None:
    record, counter = subject.record, registers.values[CPU.system_call[-1]]
    record.set_blob("instruction", subject.memory.read_up_to(counter, LONGEST_INSTRUCTION))
    record.set_blob("abort", subject.c_library.abort_message())
    record.dlerror = subject.c_library.loader_error(registers.thread_pointer)
    if record.signal and record.signal.number == signal.SIGABRT:
        record.add_entries(subject.unwinder.exception(registers))


def _start_up_strings(memory: CoreMemory, core: CoreFile, auxiliary: dict[int, int]) -> tuple[bytes, bytes]:
    """The arguments and the first environment, which end at AT_EXECFN.

    Below them lie argc, argv, envp and the auxiliary vector (the psABI's "Initial Process Stack").
    """
    end = auxiliary.get(AT_EXECFN, 0)
    stack = memory.maps.containing(end)
    start = max(stack.start, end - MAX_ARGUMENT_BYTES) if stack else end
    top = memory.read_up_to(start, end - start)
    at = top.rfind(core.auxiliary[: 8 * WORD])
    words = memoryview(top[: max(at, 0) // WORD * WORD]).cast("P")
    for index in reversed(range(len(words) - 1)):
        if 0 < (count := words[index]) < start:  # The first that is no pointer.
            strings = top[words[index + 1] - start :].split(b"\0")[:-1] if start <= words[index + 1] else []
            if len(strings) >= count:
                return b"\0".join(strings[:count]), b"".join(each + b"\0" for each in strings[count:])
            break
    # pr_psargs has spaces between the arguments, and may have been cut in the middle of a secret's name.
    return core.arguments.partition(b"\0")[0].partition(b" ")[0], b""


def _named(maps: MemoryMap, auxiliary: dict[int, int], program_break: int) -> MemoryMap:
    """With the names that /proc would give."""
    places = {
        "[stack]": auxiliary.get(AT_EXECFN),
        "[vdso]": auxiliary.get(AT_SYSINFO_EHDR),
        "[heap]": program_break - 1,
    }
    names = {maps.containing(address or 0): name for name, address in places.items()}
    return MemoryMap(region._replace(path=region.path or names.get(region)) for region in maps)


def _unread_modules(maps: MemoryMap, modules: list[Module]) -> list[Module]:
    """Libraries whose headers the core has lost. Their frames get an offset, and no name."""
    known = {region.path for module in modules if (region := maps.containing(module.start))}
    found = []
    for path, group in groupby((each for each in maps if each.is_file), key=lambda each: each.path or ""):
        regions = list(group)
        if (
            path not in known
            and not regions[0].file_offset
            and any("x" in r.permissions for r in regions[:2])
        ):
            start = regions[0].start
            found.append(Module(path, path, start, start, regions[-1].end, start, 0, None))
    return found


def _add_problems(subject: Subject, core: CoreFile, memory: CoreMemory) -> None:
    record, problems = subject.record, []
    if core.missing_bytes or not core.has_all_notes:
        whole = byte_size(core.source.size + core.missing_bytes)
        cut = f"it is cut off at {byte_size(core.source.size)} of {whole}, as by `ulimit -c`"
        problems.append(("core file", cut if core.missing_bytes else "its notes are cut off or damaged"))
        record.lost.update(("fault", "loader"))
    if not core.has_all_notes:
        record.threads.are_all_listed = False
        record.lost.update(("other-threads", "libraries"))
    if memory.unusable:
        first, *more = memory.unusable.values()
        others = f" (and {len(more)} more)" if more else ""
        problems.append(("files", f"{first}{others}; give the right ones with --sysroot or --executable"))
    if not subject.interpreter and not subject.obstacle:
        is_hidden = bool(problems)
        problems.append(
            ("Python frames", "Python cannot be found in it" if is_hidden else "it is not Python")
        )
        record.lost.update(["python-frames"] if is_hidden else [])
    record.problems[:0] = problems
