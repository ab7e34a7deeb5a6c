"""The notes and segments of an ELF core file, as the kernel (fs/binfmt_elf.c) and `gcore` write them.

pyelftools has no parser for NT_PRSTATUS, and takes as long to import as a small core takes to read.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

from crashguard.binaries.elf import ET_CORE, MAGIC, PT_NOTE, ElfFile, Segment, architecture
from crashguard.binaries.source import CorruptError, FileSource, read_up_to
from crashguard.report.errors import InputError
from crashguard.sources.outside.registers import CPU, CPUS, GENERAL, NT_ARM_TLS, NT_PRSTATUS
from crashguard.target.memory import WORD
from crashguard.target.process import SignalInfo
from crashguard.target.procfs import path_of

MAX_THREADS = 32_768
MAX_NOTES = 16 * MAX_THREADS
MAX_NOTE_BYTES = 64 << 20

_NT_PRPSINFO, _NT_AUXV, _NT_SIGINFO, _NT_FILE = 3, 6, 0x53494749, 0x46494C45
_WANTED = (NT_PRSTATUS, CPU.vector_set, NT_ARM_TLS, _NT_PRPSINFO, _NT_AUXV, _NT_SIGINFO, _NT_FILE)
_UNKNOWN_SOURCE = -127  # As in csrc/arch/arch.h.
# elf_prstatus up to pr_reg, with pr_cursig and pr_pid; and elf_prpsinfo's pr_flag, pr_pid and pr_psargs.
_STATUS = struct.Struct("<12xh18xi76x" if WORD == 8 else "<12xh10xi44x")
_PROCESS = struct.Struct("<8xQ8xi28x80s" if WORD == 8 else "<4xI4xi28x80s")


class MappedFile(NamedTuple):
    start: int
    end: int
    offset: int
    path: str


class CoreFile:
    """Raises InputError if it has not even one thread."""

    def __init__(self, source: FileSource, name: str) -> None:
        self.source = source
        self.threads: dict[int, dict[int, bytes]] = {}  # Their register sets. The first got the signal.
        self.signal: SignalInfo | None = None
        self.pid = self.task_flags = 0
        self.arguments = self.auxiliary = b""  # The start of the command line, and the auxiliary vector.
        self.files: list[MappedFile] = []
        self.has_all_notes = True
        _check_header(read_up_to(source, 0, 20), name)
        try:
            elf = ElfFile(source)
            self.segments = [
                each for each in elf.loadable if 0 < each.size <= (1 << 8 * WORD) - 1 - each.address
            ]
            notes = [segment for segment in elf.segments if segment.kind == PT_NOTE]
        except CorruptError:
            raise InputError(f"{name} is cut off or damaged before the end of its headers") from None
        try:
            for kind, content in self._notes(notes):
                self._add(kind, content)
        except (CorruptError, struct.error):
            self.has_all_notes = False
        if not self.threads:
            is_cut = any(segment.offset + segment.file_size > source.size for segment in notes)
            raise InputError(f"{name} {'is cut off before its threads' if is_cut else 'holds no thread'}")
        self.pid = self.pid or min(self.threads)
        self.missing_bytes = max([0, *(each.offset + each.file_size - source.size for each in self.segments)])

    def _notes(self, segments: list[Segment]) -> Iterator[tuple[int, bytes]]:
        count = 0
        for segment in segments:
            at = segment.offset
            while at + 12 <= segment.offset + segment.file_size:
                owner_size, size, kind = struct.unpack("<III", self.source.read(at, 12))
                start, count = at + 12 + (owner_size + 3 & -4), count + 1
                if count > MAX_NOTES or size > MAX_NOTE_BYTES or not owner_size:
                    raise CorruptError("its notes are damaged")
                if kind in _WANTED and self.source.read(at + 12, 5) in (b"CORE\0", b"LINUX"):
                    yield kind, self.source.read(start, size)
                at = start + (size + 3 & -4)

    def _add(self, kind: int, content: bytes) -> None:
        if kind == NT_PRSTATUS:
            number, id = _STATUS.unpack_from(content)
            if id <= 0 or len(content) < _STATUS.size + GENERAL.size or len(self.threads) == MAX_THREADS:
                raise CorruptError("a thread's note is damaged")
            if not self.threads and number > 0:
                self.signal = SignalInfo(number, _UNKNOWN_SOURCE, 0, 0, 0, 0, 0)
            self.threads[id] = {NT_PRSTATUS: content[_STATUS.size :]}
        elif kind == _NT_PRPSINFO:
            self.task_flags, self.pid, self.arguments = _PROCESS.unpack_from(content)
        elif kind == _NT_AUXV:
            self.auxiliary = content
        elif kind == _NT_FILE:
            self.files = _mapped_files(content)
        elif kind == _NT_SIGINFO:
            if (
                self.signal
                and len(self.threads) == 1
                and (told := _signal(content)).number == self.signal.number
            ):
                self.signal = told
        elif self.threads:
            next(reversed(self.threads.values()))[kind] = content[:1024]


def _check_header(header: bytes, name: str) -> None:
    if not header:
        raise InputError(f"{name} is empty: `ulimit -c` may have been too low, or the disk full")
    if header.startswith(b"ProblemType:"):
        raise InputError(f"{name} is a report of Apport's; `apport-unpack` gives its core file, as CoreDump")
    if not header.startswith(MAGIC) or len(header) < 20:
        raise InputError(f"{name} is not a core file of Linux")
    machine, bits, is_big_endian = architecture(header)
    if not is_big_endian and header[16] != ET_CORE:
        raise InputError(f"{name} is a program or a library, not a core file")
    if (machine, bits) != (CPU.machine, 8 * WORD) or is_big_endian:
        other = next((cpu.name for cpu in CPUS if cpu.machine == machine and cpu is not CPU), None)
        advice = (
            f"{other}; read it with crashguard on such a machine" if other else "a CPU that is not supported"
        )
        raise InputError(f"{name} is from {advice}")


def _signal(content: bytes) -> SignalInfo:
    """siginfo_t, whose union starts at a word's boundary."""
    number, code, address, system_call = struct.unpack_from("i4xiPi", content)
    pid, uid = struct.unpack_from("iI", content, struct.calcsize("iii0P"))
    return SignalInfo(number, code, address, 0, pid, uid, system_call)


def _mapped_files(content: bytes) -> list[MappedFile]:
    """A count, the page size, three words for each mapping, and then the paths."""
    count, page = struct.unpack_from("2P", content)
    end = (2 + 3 * count) * WORD
    rows, paths = struct.iter_unpack("3P", content[2 * WORD : end]), content[end:].split(b"\0")[:-1]
    return [
        MappedFile(start, stop, pages * page, path_of(path))
        for (start, stop, pages), path in zip(rows, paths, strict=False)
        if start < stop and path
    ]
