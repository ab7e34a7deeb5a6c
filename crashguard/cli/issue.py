"""`crashguard issue`: prepare a bug report for the right tracker. It posts nothing."""

from __future__ import annotations

import re
from collections.abc import Iterator

from crashguard.cli._arguments import Parser
from crashguard.cli._reports import open_chosen
from crashguard.render.markdown import render_markdown
from crashguard.render.terminal import printable
from crashguard.report.redaction import redacted, redacted_text
from crashguard.report.types import Package, ReportData
from crashguard.report.words import clipped
from crashguard.share.owner import find_owner
from crashguard.share.trackers import MAX_LINK, find_tracker

MAX_TITLE = 200  # GitHub and GitLab both take 255.
SEARCH_WORDS = 4


def main(arguments: list[str]) -> int:
    parser = Parser("issue", epilog="It posts nothing. For the body alone: crashguard show --format markdown")
    parser.add_report()
    options = parser.parse_args(arguments)
    _, report = open_chosen(options)
    verdict = find_owner(report)
    title, body = _title(redacted(report)), render_markdown(report)
    print(f"Title: {title}\n\n{body}\n{'-' * 79}")
    for package in verdict.packages:
        print(*map(printable, _links(package, title, body, report)), sep="\n", end="\n\n")
    print(printable(redacted_text(verdict.reason, report)))
    same = " REPORT" if options.report else ""
    print(
        "Nothing was posted. Read the text before you post it, and add how to reproduce the crash.\n"
        f"To attach the whole report: crashguard show{same} --format json --redact > crash.json"
    )
    return 0


def _title(report: ReportData) -> str:
    cause = next((finding for finding in report["findings"][:1] if finding["confidence"] != "low"), None)
    kind = cause["id"].replace("-", " ") if cause else ""
    title = (
        f"{report['signature']}: {kind}" if kind and kind not in report["signature"] else report["signature"]
    )
    return clipped(printable(title), MAX_TITLE)


def _links(package: Package, title: str, body: str, report: ReportData) -> Iterator[str]:
    name, tracker = package["name"], find_tracker(package.get("urls", {}))
    if tracker is None:
        yield f"No tracker is known for {name}: its metadata names none, or it is not installed here."
        return
    if tracker.kind == "other":
        yield f"{name} takes no pre-filled link. Start here, and paste the text above: {tracker.url}"
        return
    title = clipped(title, MAX_TITLE if title.isascii() else MAX_TITLE // 3)
    short = render_markdown(report, fits=lambda text: len(tracker.new_issue_link(title, text)) <= MAX_LINK)
    hint = "" if short == body else " (a link holds only a short form; paste the text above over it)"
    yield f"New issue for {name}{hint}:"
    yield f"  {tracker.new_issue_link(title, short)}"
    if templates := tracker.templates_link(title):
        yield "If that opens a list of templates, blank issues are off. Pick the bug report from this link,"
        yield f"which keeps the title, and paste the text above into it: {templates}"
    yield ""
    yield f"Search {name}'s issues for a duplicate first:"
    yield f"  {tracker.search_link(_search_words(redacted(report)))}"


def _search_words(report: ReportData) -> str:
    """What another report of this bug would hold, also one that was written without crashguard."""
    signature = report["signature"]
    if function := re.search(r" in ([A-Za-z_][\w:.~]*) \(", signature):
        return function[1]
    words = re.findall(r"[A-Za-z_][\w.+-]{2,}", re.sub(r"\+0x\w+|^loader error", "", signature))
    return " ".join(list(dict.fromkeys(words))[:SEARCH_WORDS])[:200]
