"""A bug report to post: its title, its body, and links into its owner's tracker."""

import re
from collections.abc import Iterator

from crashguard.render.markdown import render_markdown
from crashguard.render.terminal import printable
from crashguard.report.code import cause_of
from crashguard.report.fingerprint import IN, LOADER_ERROR
from crashguard.report.redaction import redacted, redacted_text
from crashguard.report.types import Package, ReportData
from crashguard.report.words import clipped
from crashguard.share.owner import find_owner
from crashguard.share.trackers import MAX_LINK, find_tracker

MAX_TITLE = 200  # GitHub and GitLab both take 255.
SEARCH_WORDS = 4


def issue_text(report: ReportData) -> str:
    verdict, shared = find_owner(report), redacted(report)
    title, body = _title(shared), render_markdown(report)
    lines = [f"Title: {title}", "", body, "-" * 79]
    for package in verdict.packages:
        lines += [*map(printable, _links(package, title, body, report, shared["signature"])), ""]
    return "\n".join([*lines, printable(redacted_text(verdict.reason, report))])


def _title(report: ReportData) -> str:
    cause, signature = cause_of(report), report["signature"]
    kind = cause["id"].replace("-", " ") if cause else ""
    title = signature if kind in signature else f"{signature}: {kind}"
    return clipped(printable(title), MAX_TITLE)


def _links(package: Package, title: str, body: str, report: ReportData, signature: str) -> Iterator[str]:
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
    yield f"  {tracker.search_link(_search_words(signature))}"


def _search_words(signature: str) -> str:
    """What another report of this bug would hold, also one that was written without crashguard."""
    if function := re.search(rf"{IN}([A-Za-z_][\w:.~]*) \(", signature):
        return function[1]
    words = re.findall(r"[A-Za-z_][\w.+-]{2,}", re.sub(rf"\+0x\w+|^{LOADER_ERROR}", "", signature))
    return " ".join(list(dict.fromkeys(words))[:SEARCH_WORDS])[:200]
