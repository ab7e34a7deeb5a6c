"""Turn the C half on and off. On the install path."""

import atexit
import os
import sys

from crashguard.runtime import handover, settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any

CRASH_SIGNALS = ("SIGSEGV", "SIGBUS", "SIGABRT", "SIGILL", "SIGFPE", "SIGTRAP", "SIGSYS")
_WATCHED_MODULES = ("sys", "_imp", "_thread", "_ctypes", "_cffi_backend")  # By csrc/hooks/loading.c.

mode = "off"  # Or "native", or "faulthandler".
_obstacle: "str | None" = None  # Why the C half cannot be used.
_configuration: object = None
_is_hooked = False


def native() -> "Any":
    """The cffi module, or None where there is none."""
    global _obstacle
    if _obstacle is None:
        try:
            import crashguard._crashguard_native as module

            # The module has imported it already. This line tells PyInstaller and its like to bundle it.
            import _cffi_backend  # type: ignore[import-not-found, import-untyped, unused-ignore] # noqa: F401 # isort: skip

            return module
        except ModuleNotFoundError as error:
            where = f"{sys.implementation.name} {sys.version.split()[0]} on {sys.platform}"
            is_ours = error.name == "crashguard._crashguard_native"
            _obstacle = f"the C half was not built for {where}" if is_ours else f"{error}: install cffi"
        except ImportError as error:
            _obstacle = f"the C half does not load: {error}"
    return None


def configured() -> "Any":
    """The cffi module with the current settings in it, or None."""
    global _configuration
    module = native()
    if module is None:
        return None
    configuration = handover.configuration(settings.current())
    if configuration != _configuration and module.lib.cg_configure(*configuration):
        _configuration = configuration
    return module if _configuration else None


def install() -> None:
    global mode
    if settings.is_switched_off():
        return
    settings.settle()
    if module := configured():
        module.lib.cg_install()
        _hook(module)
        mode = "native"
    else:
        from crashguard.runtime import fallback

        mode = "faulthandler" if fallback.install() else "off"
    settings.export(True)


def _hook(module: "ModuleType") -> None:
    global _is_hooked
    if not _is_hooked:
        _is_hooked = True
        atexit.register(_report_last_error)
        for name in _WATCHED_MODULES:
            if name in sys.modules:
                module.lib.cg_watch_module(id(sys.modules[name]))


def uninstall() -> None:
    global mode
    if mode == "faulthandler":
        from crashguard.runtime import fallback

        fallback.uninstall()
    elif _configuration:
        native().lib.cg_uninstall()
    settings.export(False)
    mode = "off"


def rearm() -> None:
    if mode == "native":
        native().lib.cg_rearm()


def status() -> "dict[str, Any]":
    import signal

    module = native()
    owners = {
        name: os.fsdecode(module.ffi.string(module.lib.cg_signal_owner(getattr(signal, name))))
        for name in (CRASH_SIGNALS if module else ())
    }
    reason = _obstacle and f"{_obstacle}, so faulthandler stands in: Python frames only, and no report"
    return {
        "installed": mode != "off",
        "mode": mode,
        "reason": "CRASHGUARD=0 turns it off" if mode == "off" and settings.is_switched_off() else reason,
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
    """Called from csrc/hooks/loading.c, after threading's hook has printed the traceback."""
    _report_if_loader_error(arguments.exc_value)


def report_worker_error(error: BaseException) -> None:
    """Called from csrc/hooks/loading.c, which clears any failure, before a worker's error is printed."""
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
