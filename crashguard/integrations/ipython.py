"""`%load_ext crashguard`: turn crashguard on, and show how this notebook's last kernel died."""

import contextlib
import os
import sys
import time
from typing import Any

import crashguard
from crashguard.report.types import ReportData
from crashguard.reporter.stored import recent_crashes
from crashguard.reporter.view import Report
from crashguard.runtime import live, settings
from crashguard.runtime.loader_errors import details_of
from crashguard.store.folder import claim

MAX_AGE = 7 * 86_400  # Seconds after which a crash is no news.
_NOTEBOOK = "notebook"  # An annotation's key.


def load_extension(shell: Any) -> None:
    is_kernel = hasattr(shell, "kernel")
    crashguard.install(children=True, file=_kernels_log() if is_kernel else None)
    if not crashguard.is_installed():
        print(f"crashguard is off: {crashguard.status()['reason']}", file=sys.stderr)
        return
    key, place = _whereabouts(shell)
    crashguard.annotate(key, place)
    hook = _show_loader_error if is_kernel else _report_loader_error
    if hook not in shell.events.callbacks["post_run_cell"]:  # %reload_ext comes here again.
        shell.events.register("post_run_cell", hook)
    _show_last_crash(key, place)


def _kernels_log() -> int | None:
    """ipykernel makes descriptor 2 a pipe to one of its threads, which reads nothing after a crash."""
    with contextlib.suppress(AttributeError, OSError, ValueError):
        return sys.stderr.fileno() if settings.current()["file"] == 2 else None
    return None


def _whereabouts(shell: Any) -> tuple[str, str]:
    """What this session has in common with the one that will replace it."""
    notebook = shell.user_ns.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME", "")
    if str(notebook).endswith(".ipynb"):
        return _NOTEBOOK, str(notebook)
    return "IPython started in", str(shell.starting_dir)


def _show_last_crash(key: str, place: str) -> None:
    from IPython.display import display

    ours = [found for found in recent_crashes(time.time() - MAX_AGE) if _is_predecessor(found[1], key, place)]
    if news := [(path, report) for path, report in ours if claim(path)]:
        path, report = news[0]
        whose = "kernel of this notebook" if key == _NOTEBOOK else "session that started in this folder"
        fate = "was ended by native code" if report["kind"] == "exit" else "crashed"
        print(f"An earlier {whose} {fate}. Its report is {path.name}:")
        display(Report(report, str(path)))  # type: ignore[no-untyped-call, unused-ignore]


def _is_predecessor(report: ReportData, key: str, place: str) -> bool:
    if report["process"].get("forked"):  # A worker, which has the kernel's command and annotations.
        return False
    if report["annotations"].get(key) == place:
        return True
    # A restarted kernel keeps its connection file, whichever way crashguard came in before.
    connection = {word for word in sys.orig_argv if word.endswith(".json")}
    return bool(connection & set(report["process"].get("command") or ()))


def _report_loader_error(result: Any) -> str | None:
    """IPython catches every error, so none is left at exit, where a script's is reported."""
    error = result and result.error_in_exec
    details = details_of(error) if error is not None and crashguard.is_installed() else None
    return live.report("loader-error", details) if details else None


def _show_loader_error(result: Any) -> None:
    path = _report_loader_error(result)
    if path and path.endswith(".json") and settings.current()["output"] != "none":
        print(crashguard.load(path), file=sys.stderr)
