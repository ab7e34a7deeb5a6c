"""What the `output` setting prints as a report is made."""

from __future__ import annotations

import os

from crashguard.render.terminal import wants_colour
from crashguard.render.text import render_parts
from crashguard.report.encoding import encode_report
from crashguard.report.types import ReportData


def render_output(
    report: ReportData, path: str | os.PathLike[str] | None, form: str | None, descriptor: int
) -> tuple[str, str]:
    """The text in two parts. Only the second depends on whether the report is stored."""
    if form in ("json", "none"):
        return f"{encode_report(report)}\n" if form == "json" else "", ""
    where = str(path) if path else None
    body, ending = render_parts(report, full=form == "full", colour=wants_colour(descriptor), path=where)
    return f"\n{body}", ending
