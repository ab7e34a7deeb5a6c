"""What stands in for the C half on a system or a Python that it does not support."""

from __future__ import annotations

import faulthandler
import os
import sys
import threading
import traceback
from pathlib import Path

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


def snapshot() -> Path:
    """A report with Python frames alone."""
    from crashguard.report import blank, fingerprint, secrets, size
    from crashguard.store import folder, retention

    report = blank.blank_report("snapshot")
    report["process"] = {"pid": os.getpid(), "command": sys.orig_argv}
    report["python"] = {"version": sys.version.split()[0], "executable": sys.executable}
    report["problems"].append({"step": "native frames", "reason": "the C half is not available here"})
    known = {thread.ident: thread for thread in threading.enumerate()}
    for ident, top in sys._current_frames().items():
        thread = blank.blank_thread()
        thread["ident"] = ident
        if ident in known:
            thread["name"], thread["native_id"] = known[ident].name, known[ident].native_id
        for frame, line in traceback.walk_stack(top):
            if os.path.dirname(frame.f_code.co_filename) != os.path.dirname(__file__):
                thread["frames"].append(
                    blank.python_frame(frame.f_code.co_name, frame.f_code.co_filename, line)
                )
        report["threads"].append(thread)
    fingerprint.identify(report)
    secrets.scrub_report(report)
    size.fit(report)
    path = folder.save(report, Path(settings.current()["directory"]))
    retention.enforce_cap(path.parent, path)
    return path
