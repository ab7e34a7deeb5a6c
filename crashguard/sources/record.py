"""Read a raw record. csrc/record/record.h gives the format."""

import os
import struct
from collections.abc import Callable
from typing import NamedTuple

from crashguard.report.errors import InputError
from crashguard.report.types import Evidence

MAGIC = b"CGRAW\0"
VERSION = 1
MAX_BYTES = 64 << 20

_HEADER = struct.Struct("<HHI")
_FRAME = struct.Struct("<4Q")
_TRUST_BITS, _SIGNAL_FRAME, _SMASHED, _BY_CODE = 3, 4, 8, 16

# The format's reasons for a step that did not finish (csrc/capture/steps.c). Other problems are remarks.
_UNFINISHED = ("no time was left for it", "it ran out of time", "it met damaged memory")
_GIVEN_BY_STEP: dict[str, tuple[Evidence, ...]] = {
    "registers": ("native-frames",),
    "native frames": ("native-frames",),
    "lost libraries": ("libraries",),
    "libraries": ("libraries",),
    "memory map": ("memory-map",),
    "Python frames": ("python-frames",),
    "messages": ("message", "loader"),
    "exception": ("message",),
    "process": ("process",),
    "other threads": ("other-threads",),
    "other threads' Python frames": ("other-threads",),
}

Words = tuple[int, ...]


class Incident(NamedTuple):
    kind: int
    pid: int
    thread: int
    ident: int
    real_time: int  # In nanoseconds, like the next.
    time_since_boot: int
    errno: int
    word_size: int
    threads_at_fork: int


class SignalInfo(NamedTuple):
    number: int
    code: int
    address: int
    access: int
    sender_pid: int
    sender_uid: int
    system_call: int


class RawThread(NamedTuple):
    id: int
    ident: int
    is_still: bool
    fault: int
    registers: dict[str, int]  # Those that are known.
    name: str


class RawNativeFrame(NamedTuple):
    address: int
    stack_pointer: int
    function: int  # Its start by the unwind table, or 0.
    flags: int

    @property
    def trust(self) -> int:
        return 4 if self.flags & _BY_CODE else self.flags & _TRUST_BITS

    @property
    def is_signal_frame(self) -> bool:
        return bool(self.flags & _SIGNAL_FRAME)

    @property
    def is_smashed(self) -> bool:
        """Its return address, where the unwind table puts it, points at nothing."""
        return bool(self.flags & _SMASHED)


class RawPythonFrame(NamedTuple):
    address: int
    mark: int  # A place in the C frame that runs it, or 0.
    code: int  # 0 if the code object is damaged.
    offset: int


class NativeStack(NamedTuple):
    frames: list[RawNativeFrame]
    omitted: int
    before: int  # How many frames stand before the omitted ones.


class PythonStack(NamedTuple):
    frames: list[RawPythonFrame]
    omitted: int
    before: int
    ident: int
    native_id: int  # 0 if it is not known.
    is_attached: bool
    state: int  # The address of its PyThreadState.


class RawModule(NamedTuple):
    bias: int
    start: int
    end: int
    dynamic: int
    link_map: int
    build_id: bytes
    name: str


class Place(NamedTuple):
    function: str | None
    qualname: str | None
    file: str | None
    line: int | None


def text_of(content: bytes) -> str:
    return content.decode(errors="backslashreplace")


def path_of(content: bytes) -> str:
    """A name by which the file can be opened, whatever its bytes."""
    return content.decode(errors="surrogateescape")


class Record:
    """What a record holds up to its end, or up to a cut. Raises InputError if that is nothing."""

    incident: Incident
    id: bytes

    def __init__(self, content: bytes, name: str = "the record") -> None:
        self.signal: SignalInfo | None = None
        self.threads: dict[int, RawThread] = {}
        self.native_stacks: dict[int, NativeStack] = {}
        self.python_stacks: list[PythonStack] = []
        self.places: dict[tuple[int, int], Place] = {}  # By code object and offset.
        self.modules: list[RawModule] = []
        self.interpreter: dict[str, int] = {}  # The values of csrc/python/objects.c.
        self.dlerror: tuple[int, str, str] | None = None
        self.notes: list[bytes] = []
        self.problems: list[tuple[str, str]] = []
        self.lost: set[Evidence] = set()
        self._blobs: dict[bytes, bytearray] = {}
        self._has_ended = False
        _check_start(content, name)
        self._read_entries(content)
        if not hasattr(self, "incident"):
            raise InputError(f"{name} is a raw record that is cut off or damaged before its first entry")
        if not self._has_ended:
            self.lost.add("other-threads")
            # Other threads are recorded last. A cut before them may lie inside any step.
            if self.threads.keys() <= {self.incident.thread}:
                self.lost.update(*_GIVEN_BY_STEP.values())
        facts = [path_of(entry).partition("=") for entry in self.blob("facts").split(b"\0")]
        self.facts = {key: value for key, _, value in facts}  # From crashguard/runtime/handover.py.
        self.search_path = [value for key, _, value in facts if key == "path"]

    def blob(self, name: str) -> bytes:
        return bytes(self._blobs.get(name.encode(), b""))

    def may_lack(self, part: str) -> bool:
        """Whether a step with this in its name had a problem, or the record is cut off or damaged."""
        return any(part in step or step == "record" for step, _ in self.problems)

    def was_made_here(self) -> bool:
        if not hasattr(os, "uname"):
            return False
        here = os.uname()
        recorded = [text_of(self.blob(name)) for name in ("host", "kernel", "machine")]
        return recorded == [here.nodename, here.release, here.machine]

    def _read_entries(self, content: bytes) -> None:
        readers: dict[int, Callable[[Words, bytes], None]] = dict(
            enumerate(
                (
                    *(self._incident, self._signal, self._blob, self._thread, self._native_frames),
                    *(self._module, self._python_frames, self._place, self._interpreter, self._dlerror),
                    *(self._note, self._problem, self._end),
                ),
                start=1,
            )
        )
        at, damaged = len(MAGIC) + 2, 0
        while at + _HEADER.size <= len(content):
            tag, count, size = _HEADER.unpack_from(content, at)
            start = at + _HEADER.size + 8 * count
            if start + size > len(content):
                break
            if tag in readers:  # A later release may add tags.
                words = struct.unpack_from(f"<{count}Q", content, at + _HEADER.size)
                try:
                    readers[tag](words, content[start : start + size])
                except (IndexError, TypeError, ValueError, struct.error):
                    damaged += 1
            at = start + size
        if damaged:
            self.lost.update(*_GIVEN_BY_STEP.values())
            self.problems.append(("record", f"{damaged} of its entries could not be read"))
        if not self._has_ended:
            self.problems.append(("record", "it is cut off, so later steps are missing"))

    def _incident(self, words: Words, content: bytes) -> None:
        if len(content) != 16:
            raise ValueError("not an id")
        self.incident, self.id = Incident(*words[:9]), content

    def _signal(self, words: Words, content: bytes) -> None:
        self.signal = SignalInfo(words[0], words[1] - (words[1] >> 63 << 64), *words[2:7])

    def _blob(self, words: Words, content: bytes) -> None:
        name, _, part = content.partition(b"\0")
        self._blobs.setdefault(name, bytearray()).extend(part)

    def _thread(self, words: Words, content: bytes) -> None:
        thread, ident, is_still, fault, known, *values = words
        named = zip(text_of(self.blob("registers")[:512]).split(), values, strict=False)
        registers = {name: value for number, (name, value) in enumerate(named) if known >> number & 1}
        self.threads[thread] = RawThread(thread, ident, bool(is_still), fault, registers, text_of(content))

    def _native_frames(self, words: Words, content: bytes) -> None:
        frames = list(map(RawNativeFrame._make, _FRAME.iter_unpack(content)))
        self.native_stacks[words[0]] = NativeStack(frames, words[1], words[2])

    def _module(self, words: Words, content: bytes) -> None:
        bias, start, end, dynamic, link_map, id_size = words[:6]
        name = path_of(content[id_size:].partition(b"\0")[0])
        self.modules.append(RawModule(bias, start, end, dynamic, link_map, content[:id_size], name))

    def _python_frames(self, words: Words, content: bytes) -> None:
        ident, omitted, before, native_id, attached, state = words[:6]
        frames = list(map(RawPythonFrame._make, _FRAME.iter_unpack(content)))
        self.python_stacks.append(
            PythonStack(frames, omitted, before, ident, native_id, bool(attached), state)
        )

    def _place(self, words: Words, content: bytes) -> None:
        function, qualname, file = (
            part.decode(errors="surrogatepass") or None for part in content.split(b"\0")
        )
        self.places[words[0], words[1]] = Place(function, qualname, file, words[2] or None)

    def _interpreter(self, words: Words, content: bytes) -> None:
        self.interpreter = dict(zip(text_of(content).split(), words, strict=True))

    def _dlerror(self, words: Words, content: bytes) -> None:
        name, _, text = content.partition(b"\0")
        self.dlerror = words[0], path_of(name), path_of(text)

    def _note(self, words: Words, content: bytes) -> None:
        self.notes.append(content)

    def _problem(self, words: Words, content: bytes) -> None:
        step, _, reason = text_of(content).partition("\0")
        if reason in _UNFINISHED:
            self.lost.update(_GIVEN_BY_STEP.get(step, ()))
        if (step, reason) not in self.problems[-16:]:
            self.problems.append((step, reason))

    def _end(self, words: Words, content: bytes) -> None:
        self._has_ended = True


def _check_start(content: bytes, name: str) -> None:
    if not content:
        raise InputError(f"{name} is empty: the disk may have been full")
    if not MAGIC.startswith(content[: len(MAGIC)]):
        raise InputError(f"{name} is not a crashguard raw record")
    if len(content) > MAX_BYTES:
        raise InputError(f"{name} is not a crashguard raw record: it is over {MAX_BYTES >> 20} MiB")
    version = int.from_bytes(content[len(MAGIC) : len(MAGIC) + 2], "little")
    if version != VERSION and len(content) >= len(MAGIC) + 2:
        raise InputError(
            f"{name} is a version {version} raw record, and this crashguard reads version {VERSION}: "
            "upgrade crashguard"
        )
