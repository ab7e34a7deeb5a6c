"""A report as the public calls return it."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from crashguard.report.encoding import encode_report
from crashguard.report.errors import InputError
from crashguard.report.types import ReportData
from crashguard.store.files import read_report
from crashguard.store.folder import stored


class Report:
    """One report. `str()` gives its summary, a notebook shows its page, and `to_dict()` gives its JSON."""

    def __init__(self, data: ReportData, path: str | None = None) -> None:
        self._data, self._path = data, path

    def to_dict(self) -> dict[str, Any]:
        """The report's JSON, as a new dict each time."""
        copy: dict[str, Any] = json.loads(encode_report(self._data))
        return copy

    def __str__(self) -> str:
        from crashguard.render.text import render_text

        return render_text(self._data, full=False, colour=False, path=self._path).rstrip()

    def __repr__(self) -> str:
        return f"<crashguard.Report {self._data['signature']!r} at {self._data['time']!r}>"

    def _repr_html_(self) -> str:
        from crashguard.render.html import render_fragment

        return render_fragment(self._data)

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        from crashguard.report.redaction import redacted

        # A notebook stores both forms, and notebooks get shared.
        return {"text/html": self._repr_html_(), "text/plain": str(Report(redacted(self._data)))}


def load_report(path: str | os.PathLike[str]) -> Report:
    """Raises ValueError, with one line that says why, for a file that is not a report."""
    file = Path(path).expanduser()
    return Report(read_report(file), str(file))


def last_report(folder: str | os.PathLike[str]) -> Report | None:
    """The newest report that can be read."""
    for path in reversed(stored(Path(folder))):
        try:
            return load_report(path)
        except (InputError, OSError):
            continue
    return None
