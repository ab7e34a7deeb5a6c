"""What is known of a fault or a hang, beyond the report."""

from typing import Literal, NamedTuple


class Sender(NamedTuple):
    pid: int  # 0 for a process outside this PID namespace.
    uid: int
    command: str | None


class MappedFile(NamedTuple):
    """The file behind the fault address."""

    size: int | None
    free_bytes: int | None  # On its file system.
    seconds_since_write: float | None = None


class ThreadStack(NamedTuple):
    """The memory of the crashed thread's stack, which grows down towards `start`."""

    start: int
    end: int
    innermost_frame_bytes: int | None


class Smash(NamedTuple):
    """A return address that was overwritten."""

    frame_address: int | None  # Of the frame that held it. None if its function has returned.
    value: int | None


class DeadCallback(NamedTuple):
    maker: Literal["ctypes", "cffi"]
    # Its object's count is 0, its entry code is overwritten, or its object is not found.
    sign: Literal["freed", "trampoline", "gone"]


class Wait(NamedTuple):
    """A thread that is blocked with no time limit, or that waits for the GIL."""

    thread: int
    kind: Literal["mutex", "rwlock", "join", "gil", "python-lock", "other"]
    address: int | None = None
    owner: int | None = None  # The thread that must act first. It may no longer exist.
    name: str | None = None  # Of a Python lock, in its holder's source.


class Fork(NamedTuple):
    """The process is a child of `fork`, and the parent had threads."""

    threads: int  # In the parent, with the one that forked.
    thread_owners: frozenset[str] = frozenset()  # Libraries whose threads stayed with the parent.
    parent_has_address: bool = False  # The fault address is mapped in the parent, and not here.
