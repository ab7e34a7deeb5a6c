"""Hold a process's threads still for a moment, so that it cannot tell.

A thread is interrupted only where the kernel resumes it unharmed. One in any other system call is left in
it: /proc tells where it is, and whether it has run since.
"""

from __future__ import annotations

import errno
import signal
import threading
import time
from collections.abc import Callable

from crashguard.sources.outside import registers
from crashguard.sources.outside.registers import CPU, GENERAL, NT_ARM_TLS, NT_PRSTATUS, Registers
from crashguard.sources.outside.tasks import Task, Tasks
from crashguard.sources.outside.unwinder import native

LONGEST_PAUSE = 20.0  # Seconds.
PATIENCE = 0.2  # For all threads to stop. One in an uninterruptible wait does not.

_ERESTARTNOHAND = 514  # include/linux/errno.h: restart the call unless a handler runs.
_X86_64_CLOSE = 3  # Its descriptor is gone even if it fails, so it must not be made again.
_JOB_CONTROL = (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)


def with_tracer(work: Callable[[], None]) -> None:
    """Run `work` on a thread of its own. As that ends, in whatever way, the kernel lets its tracees go.

    It never calls `wait`, which would take a signal that a tracee was about to get.
    """
    failures: list[Exception] = []

    def run() -> None:
        try:
            work()
        except Exception as error:
            failures.append(error)

    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _JOB_CONTROL)  # Ctrl-Z would keep the process stopped.
    try:
        tracer = threading.Thread(target=run, daemon=True)
        tracer.start()
        tracer.join(LONGEST_PAUSE)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    if tracer.is_alive():
        raise TimeoutError(f"the process could not be read in {LONGEST_PAUSE:g} s, and is let go")
    if failures:
        raise failures[0]


class Hold:
    """For use inside `with_tracer`."""

    def __init__(self, tasks: Tasks) -> None:
        self._tasks, (self._ffi, self._lib) = tasks, native()
        self._interrupted: dict[int, bool] = {}  # Whether it was running.
        self._held: dict[int, Registers] = {}
        self._deadline = time.monotonic() + PATIENCE
        self.refusal: int | None = None  # ptrace's errno.

    def stop(self, threads: list[Task]) -> None:
        """Those that it does no harm."""
        for task in threads:
            self._interrupt(task.id, self._tasks.system_call(task.id))
        for id, was_running in self._interrupted.items():
            if was_running:  # First, since it may have an EINTR to be spared.
                self._registers(id)

    def is_held(self, id: int) -> bool:
        return id in self._held

    def registers_of(self, id: int) -> Registers | None:
        """All of a thread that is held, the few that /proc has of one that waits, or none."""
        call = [] if id in self._interrupted else self._tasks.system_call(id)
        self._interrupt(id, call)
        if id in self._interrupted and (whole := self._registers(id)):
            return whole
        call = call or self._tasks.system_call(id)
        return registers.from_system_call(call[1:]) if call[1:] else None

    def _interrupt(self, id: int, call: list[str]) -> None:
        is_running = call == ["running"]
        if is_running or (call and (call[0] == "-1" or self._lib.cg_outside_restarts(int(call[0])))):
            if not (error := -self._lib.cg_outside_interrupt(id)):
                self._interrupted[id] = is_running
            elif error != errno.ESRCH and (task := self._tasks.task(id)) and task.is_alive:
                self.refusal = error

    def _set(self, id: int, kind: int, size: int) -> bytes:
        content = self._ffi.new("char[]", size)
        error = self._lib.cg_outside_get_registers(id, kind, content, size)
        return b"" if error else bytes(self._ffi.buffer(content))

    def _registers(self, id: int) -> Registers | None:
        if id in self._held:
            return self._held[id]
        # A request fails until the thread has stopped.
        while not (general := self._set(id, NT_PRSTATUS, GENERAL.size)):
            task = self._tasks.task(id)
            if time.monotonic() > self._deadline or not task or not task.is_alive:
                return None
            time.sleep(0.000_05)
        sets = {NT_PRSTATUS: general, CPU.vector_set: self._set(id, CPU.vector_set, 512)}
        if CPU.name == "aarch64":
            sets[NT_ARM_TLS] = self._set(id, NT_ARM_TLS, 8)
        self._held[id] = found = registers.from_sets(sets)
        if self._interrupted[id]:
            self._spare_interruption(id, found.values)
        return found

    def _spare_interruption(self, id: int, values: dict[str, int]) -> None:
        """It entered a call after we saw it running. Only on x86-64 can a tracer have that restarted."""
        words = 1 << 64
        is_in_call = values.get("orig_rax", words - 1) < words // 2
        if is_in_call and values["rax"] == words - errno.EINTR and values["orig_rax"] != _X86_64_CLOSE:
            content = GENERAL.pack(*(values | {"rax": words - _ERESTARTNOHAND}).values())
            self._lib.cg_outside_set_registers(
                id, NT_PRSTATUS, self._ffi.new("char[]", content), len(content)
            )
