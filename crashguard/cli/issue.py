"""`crashguard issue`: prepare a bug report for the right tracker. It posts nothing."""

from __future__ import annotations

from crashguard.cli._arguments import Parser
from crashguard.cli._reports import open_chosen
from crashguard.share.issue import issue_text


def main(arguments: list[str]) -> int:
    parser = Parser("issue", epilog="It posts nothing. For the body alone: crashguard show --format markdown")
    parser.add_report()
    options = parser.parse_args(arguments)
    _, report = open_chosen(options)
    print(issue_text(report))
    same = " REPORT" if options.report else ""
    print(
        "Nothing was posted. Read the text before you post it, and add how to reproduce the crash.\n"
        f"To attach the whole report: crashguard show{same} --format json --redact > crash.json"
    )
    return 0
