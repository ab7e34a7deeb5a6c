"""Stand between the program and a standard error that cannot be read back, and keep its last lines.

The program still sees a pipe where it had one, and a terminal where it had one.
"""

import contextlib
import fcntl
import os
import select
import stat
import termios
import threading

from crashguard.collect.watched_stderr import TAIL_BYTES, VARIABLE, read_tail
from crashguard.launch.outlet import PATIENCE, Outlet, ready

_CHUNK_BYTES = 1 << 20  # The largest pipe that an ordinary user can ask for, so one read empties it.
_TERMINAL_BYTES = 1 << 17  # More than a terminal holds. It hands that over in small pieces.
_OUTPUT_MODES = 1  # In the list of a terminal's attributes.


class Relay:
    def __init__(self, outlet: Outlet) -> None:
        self._outlet, self._tail = outlet, b""
        self._is_terminal = os.isatty(2)
        self._is_used = self._is_open = False
        with contextlib.suppress(OSError, termios.error):  # The program then keeps its own streams.
            status = os.fstat(2)
            if self._is_terminal or stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode):
                # Where both streams go to one place, both are relayed, which keeps their order.
                self._streams = [2, 1] if _is_same_file(1, status) else [2]
                self._source, self._entry = self._open_terminal() if self._is_terminal else _lifted(os.pipe())
                self._stop_reader, self._stop_writer = _lifted(os.pipe())
                [self._tail_file] = _lifted([_nameless_file()])
                self._place = f"{os.fstat(self._entry).st_ino}:/proc/{os.getpid()}/fd/{self._tail_file}"
                self._is_used = self._is_open = True

    def _open_terminal(self) -> list[int]:
        master, slave = _lifted(os.openpty())
        modes = termios.tcgetattr(2)
        self._real_output_modes = modes[_OUTPUT_MODES]
        modes[_OUTPUT_MODES] &= ~termios.OPOST  # The real terminal does that.
        termios.tcsetattr(slave, termios.TCSANOW, modes)
        self._modes = termios.tcgetattr(master)
        _copy_window_size(master)
        return [master, slave]

    def connect(self, env: dict[str, str]) -> None:
        """In the child, before it becomes the program."""
        if self._is_used:
            env[VARIABLE] = self._place
            for stream in self._streams:
                os.dup2(self._entry, stream)

    def start(self) -> None:
        if self._is_used:
            os.close(self._entry)
            # A thread, so that a reader who has stopped holds up no signal.
            self._thread = threading.Thread(target=self._copy, args=[self._stop_reader], daemon=True)
            self._thread.start()

    def follow_terminal(self) -> None:
        """Programs ask their output for its size, and set on it how keys are to be read."""
        if self._is_terminal and self._is_open:
            with contextlib.suppress(OSError, termios.error):
                _copy_window_size(self._source)
                if (modes := termios.tcgetattr(self._source)) != self._modes:
                    self._modes = modes.copy()
                    modes[_OUTPUT_MODES] |= self._real_output_modes & termios.OPOST
                    termios.tcsetattr(2, termios.TCSANOW, modes)

    def stop(self) -> None:
        """Take all that the program wrote, and pass on what the reader will have now."""
        if not self._is_used:
            return
        os.close(self._stop_writer)
        self._thread.join(PATIENCE)  # It is stuck only if another writer took the room that it saw.
        left = _TERMINAL_BYTES if self._is_terminal else 1
        while self._is_open and left > 0 and ready({self._source: select.POLLIN}, seconds=0):
            left -= self._take()
        self._outlet.flush()
        self.follow_terminal()

    def close(self) -> None:
        """Processes that the program left behind keep a relay of their own."""
        if self._is_open and ready({self._source: select.POLLIN}, seconds=0):
            self._take()  # As a rule, the end of the stream.
        self._outlet.close(self._copy if self._is_open else None)

    def last_words(self) -> str:
        return self._tail.decode(errors="replace") if self._is_used else read_tail("/proc/self/fd/2")

    def _copy(self, *stops: int) -> None:
        """Until the end of either side, or until one of `stops` can be read."""
        while self._is_open:
            is_reading = self._outlet.is_empty
            awaited = {self._source: select.POLLIN} if is_reading else {2: select.POLLOUT}
            if any(each in stops for each in ready(awaited | dict.fromkeys(stops, select.POLLIN))):
                return
            if is_reading:
                self._take()
            else:
                self._outlet.send_piece()
            if self._outlet.is_broken:
                self._close_source()  # The program's next write fails, as it would have.

    def _take(self) -> int:
        try:
            chunk = os.read(self._source, _CHUNK_BYTES)
        except OSError:  # How a terminal tells that its last writer has gone.
            chunk = b""
        self.follow_terminal()
        self._tail = (self._tail + chunk)[-TAIL_BYTES:]
        with contextlib.suppress(OSError):
            os.pwrite(self._tail_file, self._tail, 0)
        self._outlet.add(chunk)
        if not chunk:
            self._close_source()
        return len(chunk)

    def _close_source(self) -> None:
        if self._is_open:
            self._is_open = False
            os.close(self._source)


def _nameless_file() -> int:
    if hasattr(os, "memfd_create"):  # Pythons built for an old C library, as uv's and conda's, lack it.
        return os.memfd_create("stderr")
    import tempfile

    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def _lifted(descriptors: list[int] | tuple[int, int]) -> list[int]:
    """Clear of the standard streams, one of which may be closed."""
    copies = [fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 3) for descriptor in descriptors]
    for descriptor in descriptors:
        os.close(descriptor)
    return copies


def _is_same_file(descriptor: int, status: os.stat_result) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), status)
    except OSError:
        return False


def _copy_window_size(terminal: int) -> None:
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, fcntl.ioctl(2, termios.TIOCGWINSZ, bytes(8)))
