"""Standard error for a parent that must end with its program, whether or not anybody reads."""

import contextlib
import os
import select
import signal
import time
from collections.abc import Callable

from crashguard.runtime import settings

PATIENCE = 1.0  # Seconds in which the reader takes nothing.


class Outlet:
    """What the reader has yet to take is kept, and in the end left to a process of its own."""

    def __init__(self) -> None:
        self.is_broken = self._is_sending = False
        self._backlog = bytearray()
        self._last_moved = time.monotonic()

    @property
    def is_empty(self) -> bool:
        return not self._backlog

    def add(self, content: bytes) -> None:
        if self.is_empty:
            self._last_moved = time.monotonic()
        if not self.is_broken:
            self._backlog += content

    def write(self, text: str) -> int:
        """As a line-buffered stream."""
        self.add(text.encode(errors="backslashreplace"))
        if "\n" in text:
            self.flush()
        return len(text)

    def flush(self) -> None:
        """Wait for the reader only as long as it keeps reading."""
        if self.is_empty or self._is_sending:  # A thread is stuck in a write.
            return
        from crashguard.reporter.steps import OutOfTime, time_limit

        # When a container's first process ends, so does any that it leaves behind.
        patience = settings.DEFAULT_TIMEOUT if os.getpid() == 1 else PATIENCE
        on_alarm, mask = signal.getsignal(signal.SIGALRM), signal.pthread_sigmask(signal.SIG_BLOCK, [])
        with contextlib.suppress(OutOfTime):
            while self._backlog and ready(
                {2: select.POLLOUT}, max(self._last_moved + patience - time.monotonic(), 0)
            ):
                with time_limit(patience):  # Another writer may take the room first.
                    self.send_piece()
        signal.signal(signal.SIGALRM, on_alarm)  # The next run of --repeat inherits both.
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def send_piece(self) -> None:
        """No more than a pipe with any room takes at once, and whole lines, for a pipe that others share."""
        piece = self._backlog[: select.PIPE_BUF]
        if len(piece) < len(self._backlog):
            piece = piece[: piece.rfind(b"\n") + 1] or piece
        try:
            self._is_sending = True
            del self._backlog[: os.write(2, piece)]
            self._last_moved = time.monotonic()
        except BlockingIOError:
            pass
        except OSError:
            self.is_broken = True
            self._backlog.clear()
        finally:
            self._is_sending = False

    def close(self, further_work: Callable[[], None] | None = None) -> None:
        self.flush()
        with contextlib.suppress(OSError):
            if (self._backlog or further_work) and os.fork() == 0:
                try:
                    os.setsid()
                    signal.pthread_sigmask(signal.SIG_SETMASK, [])
                    let_go_of(inherited_descriptors())
                    while self._backlog and ready({2: select.POLLOUT}):
                        self.send_piece()
                    if further_work:
                        further_work()
                finally:
                    os._exit(0)


def warn_if_room(text: str) -> None:
    """For a line that is of use only now."""
    if ready({2: select.POLLOUT}, 0):
        settings.warn(text)


def inherited_descriptors() -> list[int]:
    """All but standard error."""
    descriptors = []
    with contextlib.suppress(FileNotFoundError):
        for descriptor in map(int, os.listdir("/proc/self/fd")):
            with contextlib.suppress(OSError):  # The listing's own.
                descriptors += [descriptor] if descriptor != 2 and os.get_inheritable(descriptor) else []
    return descriptors


def let_go_of(descriptors: list[int]) -> None:
    """So that the other end of a pipe notices when the program closes its own."""
    with open(os.devnull, "r+b") as nothing:
        for descriptor in descriptors:
            os.dup2(nothing.fileno(), descriptor, inheritable=False)


def ready(events: dict[int, int], seconds: float | None = None) -> list[int]:
    """Also those where a read or a write would fail at once."""
    poller = select.poll()
    for descriptor, event in events.items():
        poller.register(descriptor, event)
    return [descriptor for descriptor, _ in poller.poll(None if seconds is None else seconds * 1000)]
