"""Pass signals on to the program, so that it gets each one once.

Ctrl-C, `killpg` and job schedulers signal the program as well as its watcher, and many programs take a second
signal as an order to stop at once. Nothing in a signal tells who else got it, so a witness stands by: an idle
process that blocks every signal. What is pending there was not meant for the watcher alone.
"""

import contextlib
import os
import re
import signal
import time

from crashguard.target.procfs import read_text

_STOPPING = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
FORWARDED = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD, signal.SIGPIPE}

_ROUND_OF_SIGNALS = 0.02  # Seconds, for a scheduler that signals a job's processes one by one.


def pending_signals(pid: int) -> set[int]:
    masks = re.findall(r"^(?:ShdPnd|SigPnd):\s*(\w+)", read_text(f"/proc/{pid}/status"), re.MULTILINE)
    return {bit + 1 for mask in masks if int(mask, 16) for bit in range(64) if int(mask, 16) >> bit & 1}


class Forwarder:
    """The caller keeps FORWARDED blocked, which the witness inherits."""

    def __init__(self, program: int) -> None:
        self._program = program
        self._witness_input, self._lifeline = os.pipe()  # However this process ends, the witness follows.
        self._witness = self._new_witness()
        self._witnessed: set[int] = set()

    def forward(self, number: int) -> None:
        time.sleep(_ROUND_OF_SIGNALS)
        self._question_witness()
        with contextlib.suppress(OSError):
            if number not in self._witnessed or os.getpgid(self._program) != os.getpgrp():
                os.kill(self._program, number)
        self._witnessed.discard(number)
        if number in _STOPPING:  # The shell waits for its own child to stop.
            signal.raise_signal(number)
            signal.pthread_sigmask(signal.SIG_SETMASK, signal.pthread_sigmask(signal.SIG_UNBLOCK, [number]))

    def forget_stray_signals(self) -> None:
        """Those that the witness got and the watcher did not."""
        self._witnessed.clear()
        self._question_witness()

    def close(self) -> None:
        self._dismiss(self._witness)

    def _question_witness(self) -> None:
        if self._witness and pending_signals(self._witness):
            old, self._witness = self._witness, self._new_witness()
            self._witnessed |= pending_signals(old)
            self._dismiss(old)

    def _new_witness(self) -> int | None:
        # Not a fork, which `pkill crashguard` would hit as well. With no witness, all is forwarded.
        streams = [(os.POSIX_SPAWN_DUP2, self._witness_input, descriptor) for descriptor in (0, 1, 2)]
        try:
            return os.posix_spawn("/bin/cat", ["cat"], {}, file_actions=streams)
        except OSError:
            return None

    @staticmethod
    def _dismiss(witness: int | None) -> None:
        with contextlib.suppress(ChildProcessError):  # It was reaped, and its number may be another's.
            if witness and not os.waitpid(witness, os.WNOHANG)[0]:
                os.kill(witness, signal.SIGKILL)
                os.waitpid(witness, 0)
