"""What the guarded heap knows of a bad access."""

from typing import Literal, NamedTuple

from crashguard.report.types import Frame

# An access faulted; `free` was given a bad pointer, or one from Python's allocator; or padding had changed.
Event = Literal["access", "bad-free", "wrong-free", "damage-at-free", "damage-at-exit"]


class Call(NamedTuple):
    """A call of malloc or free."""

    thread: int
    frames: list[Frame]


class Block(NamedTuple):
    start: int
    size: int
    allocated: Call
    freed: Call | None


class GuardFacts(NamedTuple):
    event: Event
    address: int  # The first bad byte, or the pointer.
    end: int  # Past the last byte that is known to be bad.
    block: Block  # The one that the address is in, or else the nearest.
    guards_before: bool
    is_indexed: bool = False  # The block is not the nearest, but the one that the registers lead from.
