"""All that runs inside the user's program. This file turns the C half on and off.

`install()` imports it, `handover` and `settings`. Each module more would add 1% to Python's start-up.
"""

import atexit
import os
import sys

from crashguard.runtime import handover, settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

CRASH_SIGNALS = ("SIGSEGV", "SIGBUS", "SIGABRT", "SIGILL", "SIGFPE", "SIGTRAP", "SIGSYS")

mode = "off"  # Or "native", or "faulthandler".
_is_hooked = False


def install() -> None:
    global mode, _is_hooked
    if settings.is_switched_off():
        return
    settings.settle()
    if native := handover.configured():
        native.install()
        if not _is_hooked:
            atexit.register(_report_last_error)
        mode, _is_hooked = "native", True
    else:
        from crashguard.runtime import fallback

        mode = "faulthandler" if fallback.install() else "off"
    settings.export(True)


def uninstall() -> None:
    global mode
    if mode == "faulthandler":
        from crashguard.runtime import fallback

        fallback.uninstall()
    else:
        handover.release()
    settings.export(False)
    mode = "off"


def rearm() -> None:
    if mode == "native" and (module := handover.bindings()):
        module.lib.cg_rearm()


def status() -> "dict[str, Any]":
    import signal

    owners = {}
    if module := handover.configured() and handover.bindings():
        for name in CRASH_SIGNALS:
            owners[name] = os.fsdecode(module.ffi.string(module.lib.cg_signal_owner(getattr(signal, name))))
    return {
        "installed": mode != "off",
        "mode": mode,
        "reason": "CRASHGUARD=0 turns it off"
        if mode == "off" and settings.is_switched_off()
        else handover.obstacle,
        **settings.current(),
        "signals": owners,
    }


def _report_last_error() -> None:
    """At exit, which leaves sys.excepthook to the program and puts the diagnosis under the traceback."""
    error = getattr(sys, "last_value", None)
    # Code that is run by `exec`, as in a named tuple, makes Python forget to die of SIGINT.
    if not isinstance(error, BaseException) or isinstance(error, KeyboardInterrupt) or hasattr(sys, "ps1"):
        return
    # pytest and debuggers set `last_value` for errors that they caught.
    if error.__traceback__ and error.__traceback__.tb_frame.f_back is None:
        _report_if_loader_error(error)


def report_thread_error(arguments: "Any") -> None:
    """Called from csrc/module/loading.c, after threading's hook has printed the traceback."""
    _report_if_loader_error(arguments.exc_value)


def report_worker_error(error: BaseException) -> None:
    """Called from csrc/module/loading.c, which clears any failure, before a worker's error is printed."""
    if mode == "native":
        from crashguard.runtime.loader_errors import report_as_worker_ends

        report_as_worker_ends(error)


def _report_if_loader_error(error: BaseException) -> None:
    if mode == "native":
        try:
            from crashguard.runtime.loader_errors import report_uncaught

            report_uncaught(error)
        except Exception:  # The program's own last words must stay the last.
            pass
