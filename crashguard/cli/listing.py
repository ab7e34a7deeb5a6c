"""`crashguard list`: list the reports, or count them by fingerprint."""

from __future__ import annotations

import json

from crashguard.cli._arguments import Parser
from crashguard.render import listing
from crashguard.render.terminal import note
from crashguard.reporter.stored import readable_reports


def main(arguments: list[str]) -> int:
    parser = Parser("list")
    parser.add_argument("--group", action="store_true", help="one entry a fingerprint, the commonest first")
    parser.add_argument("--format", choices=("text", "json"), default="text", help="default: text")
    parser.add_folder()
    options = parser.parse_args(arguments)
    reports = readable_reports(options.dir, listing.UNREAD)
    rows: list[listing.Group] | list[listing.Entry]
    if options.group:
        rows = listing.groups(reports)
        table = listing.group_table(rows)
    else:
        rows = listing.entries(reports)
        table = listing.entry_table(rows)
    if options.format == "json":
        print(json.dumps(rows, indent=2))
    elif rows:
        print(*table, sep="\n")
    else:
        note(f"there are no reports in {options.dir}")
    return 0
