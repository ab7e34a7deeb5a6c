"""crashguard's own report inside a log: on one line, cut into several by a collector, or indented."""

import json
import re

from crashguard.report.encoding import parse_report
from crashguard.report.errors import InputError
from crashguard.report.json_limits import exceeded_limit
from crashguard.report.types import ReportData

MAX_CHARACTERS = 4_000_000  # A report is under 1 MB on one line, and a few times that when indented.
MAX_ATTEMPTS = 200

_START = re.compile(r'(?:\{|^)\s{0,8}("schema_version": ?\d+,)')


class JsonReader:
    def __init__(self) -> None:
        self.report: ReportData | None = None  # Set by the line that completes one.
        self.complaint: str | None = None
        self._pieces: list[str] = []
        self._size = self._attempts = self._first_line = 0

    def read(self, text: str, line: int) -> bool:
        """Say whether the line is part of a report."""
        if '"schema_version"' in text and (start := _START.search(text)):
            text = "{" + text[start.start(1) :]
            self._pieces, self._size, self._attempts, self._first_line = [], 0, 0, line
        elif not self._pieces:
            return False
        tail = self._pieces[-1][-20:] if self._pieces else ""
        self._pieces.append(text)
        self._size += len(text) + 20
        if '"generator"' in tail + text:
            self.complaint = f"the crashguard report that starts on line {self._first_line} is cut off"
        if self._size > MAX_CHARACTERS:
            self._refuse(f"it is cut off, or over the limit of {MAX_CHARACTERS // 10**6} MB")
        elif self._attempts or '"problems"' in tail + text:  # The last key.
            self._attempts += 1
            self._try_to_finish()
        if self._attempts > MAX_ATTEMPTS:
            self._pieces = []
        return '":' in text

    def _refuse(self, reason: str) -> None:
        self.complaint = f"the crashguard report that starts on line {self._first_line} is not read: {reason}"
        self._pieces = []

    def _try_to_finish(self) -> None:
        text = "".join(self._pieces)
        if limit := exceeded_limit(text):
            self._refuse(limit)
            return
        try:
            _, end = json.JSONDecoder().raw_decode(text)
        except ValueError:
            return
        self._pieces = []
        try:
            self.report, self.complaint = parse_report(text[:end], f"line {self._first_line}"), None
        except InputError as error:
            self.complaint = str(error)
