"""What `crashguard why` ends with: the experiments, the cause and the cure. `show` has the stacks."""

from collections.abc import Iterator
from os.path import basename

from crashguard.render import details
from crashguard.render.lines import ADVICE, BOLD, DIM, FAULT, PLAIN, UNLIMITED, Line, written
from crashguard.report.code import leading_thread
from crashguard.report.findings import level_of
from crashguard.report.roles import frames_of, is_users_own
from crashguard.report.types import Finding, ReportData
from crashguard.report.words import clipped

WIDEST_CHANGE = 48


def render_answer(report: ReportData, *, colour: bool, path: str | None) -> str:
    blocks = (_failure(report), _table(report), _cause(report), _cure(report), _ending(path))
    texts = ("".join(f"{written(line, colour, UNLIMITED)}\n" for line in block) for block in blocks)
    return "\n".join(filter(None, texts))


def _failure(report: ReportData) -> Iterator[Line]:
    yield [("Failure: ", BOLD), (report["signature"], PLAIN)]
    thread = leading_thread(report)
    for frame in frames_of(thread, report) if thread else []:
        if frame["kind"] == "python" and is_users_own(frame):
            source = clipped((frame["source"] or "").strip(), 100)
            yield [(f"  at {basename(frame['file'] or '')}:{frame['line']}  ", DIM), (source, PLAIN)]
            return


def _table(report: ReportData) -> Iterator[Line]:
    table = details.experiment_table(report)
    width = min(max((len(change) for change, _ in table), default=0), WIDEST_CHANGE)
    for change, result in table:
        yield [(f"  {change.ljust(width)}  ", PLAIN), (result, PLAIN)]


def _cause(report: ReportData) -> Iterator[Line]:
    first = report["findings"][0] if report["findings"] else None
    if not first or level_of(first) == "symptom" or first["confidence"] == "low":
        yield [("No cause was found.", FAULT)]
    if first:
        yield from _finding(first, report)


def _finding(finding: Finding, report: ReportData) -> Iterator[Line]:
    yield [(f"{details.cause_label(finding)}: ", FAULT), (finding["summary"], BOLD)]
    for text in finding["evidence"]:
        yield [("  - ", DIM), (text, PLAIN)]
    if advice := details.advice(finding, report):
        yield [(f"  {details.advice_label(finding)}: ", ADVICE), (advice, PLAIN)]


def _cure(report: ReportData) -> Iterator[Line]:
    if cure := report.get("cure"):
        yield [("Cure: ", ADVICE), (cure["summary"], PLAIN)]
        if cure["command"]:
            yield [(f"    {cure['command']}", BOLD)]


def _ending(path: str | None) -> Iterator[Line]:
    if path:
        yield [("Report: ", BOLD), (path, PLAIN)]
        yield [("  `crashguard show` has the stacks, and `crashguard issue` prepares a bug report.", DIM)]
