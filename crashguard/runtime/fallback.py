"""What stands in for the C half on a system or a Python that it does not support."""

from __future__ import annotations

import faulthandler
import sys

from crashguard.runtime import settings

_is_ours = False


def install() -> bool:
    global _is_ours
    was_enabled = faulthandler.is_enabled()
    try:
        faulthandler.enable(settings.current()["file"])
    except (OSError, RuntimeError, ValueError):
        return False
    _is_ours |= not was_enabled
    return True


def uninstall() -> None:
    global _is_ours
    if _is_ours:
        faulthandler.disable()
    _is_ours = False


def dump_on(number: int) -> None:
    if sys.platform != "win32":
        import signal

        is_free = number in (signal.SIGUSR1, signal.SIGUSR2) and signal.getsignal(number) == signal.SIG_DFL
        faulthandler.register(number, settings.current()["file"], chain=not is_free)


def dump_after(seconds: float | None) -> None:
    if seconds is None:
        faulthandler.cancel_dump_traceback_later()
    else:
        faulthandler.dump_traceback_later(seconds, file=settings.current()["file"])
