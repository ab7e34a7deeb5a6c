"""`crashguard run --repeat N`: run a program again and again, and count how it ends."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from crashguard import launch
from crashguard.collect.signals import signal_name
from crashguard.experiments.failures import Failure, failures_of
from crashguard.experiments.feed import input_position, rewind_input
from crashguard.experiments.stopping import Stopped, stopped_by
from crashguard.launch import guard_heap
from crashguard.launch.outlet import Outlet
from crashguard.render.terminal import note, printable
from crashguard.render.text import render_output
from crashguard.report.errors import InputError
from crashguard.report.types import ReportData
from crashguard.report.words import counted
from crashguard.reporter.stored import finish_records
from crashguard.runtime import settings
from crashguard.store.files import read_report
from crashguard.store.folder import configured_folder, stored

PROGRESS_SECONDS, PROGRESS_SECONDS_IN_LOG = 1.0, 10.0
SECONDS_TO_STOP = 3.0
LISTED_RUNS = 8


class _Tally:
    def __init__(self) -> None:
        self.runs = self.crashed = self.failed = 0  # Those that crashed have failed too.
        self.groups: dict[str, tuple[Failure, list[int]]] = {}  # The first of its kind, and the runs.

    def add(self, failures: list[Failure]) -> None:
        self.runs += 1
        self.crashed += any(failure.is_crash for failure in failures)
        self.failed += bool(failures)
        for failure in failures:
            _, runs = self.groups.setdefault(failure.key, (failure, []))
            if self.runs not in runs[-1:]:
                runs.append(self.runs)

    def others(self) -> str:
        count = self.failed - self.crashed
        return f", and {count:,} failed in another way" if count else ""

    def commonest_first(self) -> list[tuple[Failure, list[int]]]:
        return sorted(self.groups.values(), key=lambda group: (not group[0].is_crash, -len(group[1])))


def repeat(command: list[str], env: dict[str, str], times: int) -> int:
    """Returns 1 if any run failed, or the shell's status for the signal that stopped the series."""
    if sys.platform != "linux":
        return _repeat(command, env, times, Outlet())
    with contextlib.closing(Outlet()) as outlet, contextlib.redirect_stderr(outlet):
        return _repeat(command, env, times, outlet)


def _repeat(command: list[str], env: dict[str, str], times: int, outlet: Outlet) -> int:
    tally, number = _Tally(), 0
    if not (env.get("CRASHGUARD_HANG") or env.get("CRASHGUARD_DUMP_ON")):  # Those cannot wait for the end.
        env = env | {"CRASHGUARD_OUTPUT": "none"}
    try:
        with stopped_by(signal.SIGINT, signal.SIGTERM):
            if refusal := _run_all(command, env, times, tally, outlet):
                return refusal
    except Stopped as stop:
        number = stop.args[0]
    _print_tally(tally, f"stopped by {signal_name(number)}: " if number else "")
    return 128 + number if number else int(tally.failed > 0)


def _run_all(command: list[str], env: dict[str, str], times: int, tally: _Tally, outlet: Outlet) -> int:
    """Returns the shell's status if the program cannot be started, else 0."""
    folder, input_start = configured_folder(), input_position()
    interval = PROGRESS_SECONDS if os.isatty(2) else PROGRESS_SECONDS_IN_LOG
    began = last_shown = time.monotonic()
    for number in range(1, times + 1):
        mark, known, kinds = f"{number} of {times} by {os.getpid()}", set(_stored(folder)), len(tally.groups)
        rewind_input(input_start)
        try:
            marked = launch.fit_environment(command[0], env | {launch.RUN_VARIABLE: mark})
            child = subprocess.Popen(command, env=marked, close_fds=False)
        except (OSError, ValueError) as error:
            return launch.refuse(command, error)
        status = _wait(child)
        failures = failures_of(status, _new_reports(folder, known, mark, child.pid))
        tally.add(failures)
        if not failures:
            guard_heap.make_quiet(env)  # It has said once how much it guards.
        now = time.monotonic()
        if number == 1 or len(tally.groups) > kinds or now - last_shown >= interval:
            last_shown = now
            _print_progress(tally, times, failures, (now - began) / number * (times - number))
        if outlet.is_broken:
            raise BrokenPipeError
    return 0


def _wait(child: subprocess.Popen[bytes]) -> int:
    try:
        return child.wait()
    except Stopped as stop:
        # Ctrl-C at a terminal has reached the program already.
        with contextlib.suppress(subprocess.TimeoutExpired, Stopped):
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(SECONDS_TO_STOP / 6)
            child.send_signal(stop.args[0])
            child.wait(SECONDS_TO_STOP)
        child.kill()
        child.wait()
        raise


def _stored(folder: Path) -> list[Path]:
    try:
        return stored(folder)
    except OSError:  # Runs are then counted by their status alone.
        return []


def _new_reports(folder: Path, known: set[Path], mark: str, pid: int) -> Iterator[tuple[Path, ReportData]]:
    with contextlib.suppress(OSError):
        finish_records(folder)
    for path in _stored(folder):
        if path not in known:
            with contextlib.suppress(InputError, OSError):
                report = read_report(path)
                is_marked = report["environment"].get(launch.RUN_VARIABLE) == mark
                if is_marked or report["process"].get("pid") == pid:
                    yield path, report


def _print_progress(tally: _Tally, times: int, failures: list[Failure], seconds_left: float) -> None:
    left = f"{seconds_left / 60:.0f} min" if seconds_left > 100 else f"{seconds_left:.0f} s"
    so_far = f"{tally.crashed:,} crashed so far{tally.others()}"
    ending = failures[0].label if failures else "passed"
    note(
        f"run {tally.runs:,} of {times:,}: {ending}; {so_far}" + f"; about {left} left" * (seconds_left >= 2)
    )


def _print_tally(tally: _Tally, lead: str) -> None:
    form = settings.current()["output"]
    for failure, runs in tally.commonest_first():
        if failure.report and form != "none":
            heading = "" if form == "json" else f"\n==== {len(runs):,} of {counted(tally.runs, 'run')} ===="
            text = "".join(render_output(failure.report, failure.path, form, 2))
            print(heading + text, end="", file=sys.stderr)
    print(file=sys.stderr)
    note(f"{lead}{tally.crashed:,} of {counted(tally.runs, 'run')} crashed{tally.others()}.")
    for failure, runs in tally.commonest_first():
        listed = ", ".join(map(str, runs[:LISTED_RUNS])) + ", ..." * (len(runs) > LISTED_RUNS)
        name = f"{failure.key}  {failure.label}" if failure.report else failure.label
        print(f"{len(runs):7,}  {printable(name)}  (run{'s' * (len(runs) > 1)} {listed})", file=sys.stderr)
