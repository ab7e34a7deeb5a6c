"""`crashguard show`: print a report."""

from __future__ import annotations

from crashguard.cli._arguments import Parser
from crashguard.cli._reports import add_view_options, open_chosen, print_view


def main(arguments: list[str]) -> int:
    parser = Parser("show", epilog="To attach to a bug report: crashguard show --format json --redact")
    parser.add_report()
    add_view_options(parser)
    options = parser.parse_args(arguments)
    path, report = open_chosen(options)
    print_view(report, path, options)
    return 0
