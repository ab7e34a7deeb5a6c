"""A process's threads and their unwound stacks, before any frame has a name."""

import struct
from typing import NamedTuple

from crashguard.report.types import Activity, Local, Trust

_TRUSTS: tuple[Trust, ...] = ("context", "cfi", "frame-pointer", "scan")
_TRUST_BITS, _SIGNAL_FRAME, _SMASHED, _BY_CODE = 3, 4, 8, 16


class RawThread:
    def __init__(self, id: int, ident: int, is_still: bool, fault: int = 0, name: str = "") -> None:
        self.id, self.ident, self.is_still, self.fault, self.name = id, ident, is_still, fault, name
        self.registers: dict[str, int] = {}  # Those that are known.
        self.activity: Activity | None = None


class RawNativeFrame(NamedTuple):
    address: int
    stack_pointer: int
    function: int  # Its start by the FDE, or 0.
    flags: int

    @property
    def trust(self) -> Trust:
        return "code" if self.flags & _BY_CODE else _TRUSTS[self.flags & _TRUST_BITS]

    @property
    def is_signal_frame(self) -> bool:
        return bool(self.flags & _SIGNAL_FRAME)

    @property
    def is_smashed(self) -> bool:
        """Its return address, where the CFI puts it, points at nothing."""
        return bool(self.flags & _SMASHED)


class RawPythonFrame(NamedTuple):
    address: int
    mark: int  # A place in the C frame that runs it, or 0.
    code: int  # 0 if the code object is damaged.
    offset: int


class FrameRegisters:
    """Those of a stack's innermost frames, as far as unwind tables led. Few reports decode them."""

    def __init__(self, names: list[str], count: int, content: bytes, is_thumb: bool = False) -> None:
        """`names` is in DWARF's order. `content` is that of a CG_TAG_FRAME_REGISTERS entry."""
        self._names, self._content, self.is_thumb = names, content, is_thumb
        self._row = 8 * (1 + len(names))
        self._count = min(count, len(content) // self._row)

    def by_number(self, index: int) -> dict[int, int]:
        """The registers that were recovered for `frames[index]`. In a caller, those are callee-saved."""
        if not 0 <= index < self._count:
            return {}
        known, *values = struct.unpack_from(f"<{self._row // 8}Q", self._content, index * self._row)
        return {number: value for number, value in enumerate(values) if known >> number & 1}

    def by_name(self, index: int) -> dict[str, int]:
        return {self._names[number]: value for number, value in self.by_number(index).items()}

    @property
    def vectors(self) -> bytes:
        """The innermost frame's floating-point registers, end to end."""
        return self._content[self._count * self._row :]


_NO_REGISTERS = FrameRegisters([], 0, b"")


class NativeStack:
    def __init__(self, frames: list[RawNativeFrame], omitted: int = 0, before: int = 0) -> None:
        self.frames, self.omitted = frames, omitted
        self.before = before  # How many frames stand before the omitted ones.
        self.registers = _NO_REGISTERS


class PythonStack(NamedTuple):
    frames: list[RawPythonFrame]
    omitted: int
    before: int
    ident: int
    native_id: int  # 0 if it is not known.
    is_attached: bool
    state: int  # The address of its PyThreadState.


class Place:
    def __init__(
        self, function: str | None, qualname: str | None, file: str | None, line: int | None
    ) -> None:
        self.function, self.qualname, self.file, self.line = function, qualname, file, line


def parse_place(names: bytes, line: int) -> Place:
    """From the three names with a NUL between them, as the C half writes them. Raises ValueError."""
    function, qualname, file = (name.decode(errors="surrogatepass") or None for name in names.split(b"\0"))
    return Place(function, qualname, file, line or None)


class Threads:
    def __init__(self) -> None:
        self.by_id: dict[int, RawThread] = {}
        self.native_stacks: dict[int, NativeStack] = {}
        self.python_stacks: list[PythonStack] = []
        self.places: dict[tuple[int, int], Place] = {}  # By code object and offset.
        self.are_all_listed = self.has_all_python_stacks = True
        # Those that change their objects while the report is made, and their locals by the frame's address.
        self.moving: set[int] = set()
        self.copied_locals: dict[int, list[Local]] = {}
