"""A copy of a report that is safe to share: no secrets, home folder, user name or host name."""

from __future__ import annotations

import json
import re
from functools import cache
from typing import Any

from crashguard.report.free_text import masked_text, thin_out
from crashguard.report.secrets import scrub, scrub_path, scrub_report
from crashguard.report.types import ReportData

USER, HOST = "[user]", "[host]"
MAX_HOMES = 20

# Values that crashguard or a package's author chose. A user called "high" must not change a confidence.
_FIXED = re.compile(
    "id|kind|origin|time|fingerprint|confidence|trust|permissions|build_id|address|offset|function_offset"
    "|base|start|end|registers|signal|generator|package|same_as|os|libc|architecture|cpu|cpu_features|step"
    "|lost"
)
_CODE = frozenset(("function", "qualname", "type", "signature", "source", "advice"))
_FREE_KEYS = frozenset(("annotations", "environment"))
# Names that are everyday words in code and in paths.
_COMMON = re.compile(
    r".{1,3}|root|user|admin|test|data|main|build|python\d?|runner|worker|server|master|node|ubuntu|debian"
    r"|docker|conda|local(host)?|linux|home|torch|spark|airflow|celery|django|postgres|guest|work|code",
    re.IGNORECASE,
)
# A log does not say whose it is, but its paths do.
_HOME_FOLDER = re.compile(r"(?<![\w.~-])/(?:home|Users)/(\w[\w.@-]{0,63})(?=/)")
_INSTALLED = re.compile(r"(/(?:site|dist)-packages/[\w./+-]*)")


def redacted(report: ReportData) -> ReportData:
    text = json.dumps(report)
    copy: ReportData = json.loads(text)
    scrub_report(copy)  # Again, since another tool or an older release may have written the file.
    thin_out(copy)
    others = list(dict.fromkeys(_HOME_FOLDER.findall(text)))[:MAX_HOMES]
    shared: ReportData = _Identity(copy, others).remove_from(copy)
    if shared["process"].get("user"):
        shared["process"]["user"] = USER
    if shared["system"].get("host"):
        shared["system"]["host"] = HOST
    return shared


def redacted_text(text: str, report: ReportData) -> str:
    """Text that was made from the report before it was redacted."""
    identity = _Identity(report, _HOME_FOLDER.findall(text)[:MAX_HOMES])
    shared: str = identity.remove_from(masked_text(scrub(text), report))
    return shared


class _Identity:
    """Finds the names of the machine and its user in any text."""

    def __init__(self, report: ReportData, other_users: list[str]) -> None:
        home = (report["process"].get("home") or "").rstrip("/")
        host = report["system"].get("host") or ""
        names = dict.fromkeys([host, host.partition(".")[0]], HOST)
        names |= dict.fromkeys([report["process"].get("user") or "", *other_users], USER)
        self._home = re.compile(rf"(?<![\w.~-]){re.escape(home)}(?![\w-]|\.\w)") if home[:1] == "/" else None
        self._without_tokens = cache(scrub_path)
        self._anywhere: list[tuple[re.Pattern[str], str]] = []
        self._standing_alone: list[tuple[re.Pattern[str], str]] = []
        for name in sorted(names.keys() - {"", USER, HOST}, key=len, reverse=True):
            if _COMMON.fullmatch(name):
                pattern = rf"(?<![\w.\[-])(?<!/bin/)(?<!/usr/)(?<!the ){re.escape(name)}(?![\w(-]|\.\w)"
                self._standing_alone.append((re.compile(pattern), names[name]))
            else:
                pattern = rf"(?i)(?<![a-z0-9\[]){re.escape(name)}(?![a-z])|(?<=\[){re.escape(name)}\b"
                self._anywhere.append((re.compile(pattern), names[name]))

    def remove_from(self, value: Any, key: str = "") -> Any:
        if isinstance(value, str):
            return self._text(value, key in _CODE)
        if isinstance(value, list):
            return [self.remove_from(item, key) for item in value]
        if not isinstance(value, dict):
            return value
        if key in _FREE_KEYS:
            return {self._text(name, is_code=True): self.remove_from(item) for name, item in value.items()}
        return {k: item if _FIXED.fullmatch(k) else self.remove_from(item, k) for k, item in value.items()}

    def _text(self, text: str, is_code: bool) -> str:
        text = self._without_tokens(text)  # For the fields that are not free text, such as paths.
        if self._home:
            text = self._home.sub("~", text)
        text = _HOME_FOLDER.sub(f"/home/{USER}", text)
        pieces = _INSTALLED.split(text)  # Paths inside installed packages are the same for everyone.
        for pattern, mark in self._anywhere if is_code else self._anywhere + self._standing_alone:
            pieces[::2] = [pattern.sub(mark, piece) for piece in pieces[::2]]
        return "".join(pieces)
