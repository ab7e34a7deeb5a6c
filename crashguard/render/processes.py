"""The processes of one job, grouped by where they stand."""

from collections.abc import Hashable

from crashguard.render.details import cause_label
from crashguard.render.stack import Stacks
from crashguard.render.terminal import printable
from crashguard.report.code import cause_of, is_main, leading_thread
from crashguard.report.roles import frames_of, is_in_package, is_users_own
from crashguard.report.types import Frame, ReportData
from crashguard.report.words import clipped

MOST_PIDS = 12


def _main_stack(report: ReportData) -> list[Frame]:
    """Other threads, such as a heartbeat's, hold the GIL by turns."""
    thread = next((each for each in report["threads"] if is_main(each, report)), leading_thread(report))
    return frames_of(thread, report) if thread else []


def by_place(reports: list[ReportData]) -> list[list[ReportData]]:
    """Those with a cause first, and then the smallest: the others mostly wait for it."""
    groups: dict[Hashable, list[ReportData]] = {}
    for report in reports:
        frames = _main_stack(report)
        lines = tuple((each["file"], each["line"]) for each in frames if each["kind"] == "python")
        causes = tuple(each["id"] for each in report["findings"] if each["confidence"] != "low")
        groups.setdefault((lines or Stacks(report).whereabouts(frames), causes), []).append(report)
    return sorted(groups.values(), key=lambda group: (not cause_of(group[0]), len(group)))


def overview(groups: list[list[ReportData]]) -> list[str]:
    total = sum(map(len, groups))
    processes = "1 Python process stands" if total == 1 else f"{total:,} Python processes stand"
    places = "one place" if len(groups) == 1 else f"{len(groups):,} places"
    lines = [f"crashguard: {processes} at {places}. A report on the first at each follows."]
    for group in groups:
        names = [*map(_name, group[:MOST_PIDS]), *["..."] * (len(group) > MOST_PIDS)]
        lines.append(f"  {len(group):,} in {clipped(_place(group[0]), 300)}")
        lines.append(f"      {'pid' if len(group) == 1 else 'pids'} {', '.join(names)}")
        if cause := cause_of(group[0]):
            lines.append(f"      {cause_label(cause)}: {cause['summary']}")
    return list(map(printable, lines))


def _place(report: ReportData) -> str:
    """Beyond the standard library, where a parent and its workers wait in the same few functions."""
    frames = _main_stack(report)
    python = [(index, each) for index, each in enumerate(frames) if each["kind"] == "python"]
    start = next((index for index, each in python if is_users_own(each) or is_in_package(each)), 0)
    return Stacks(report).whereabouts(frames[start:] if python and start > python[0][0] else frames)


def _name(report: ReportData) -> str:
    process = report["process"]
    pid, role = process.get("outer_pid") or process.get("pid"), process.get("role")
    return f"{pid} ({role})" if role else str(pid)
