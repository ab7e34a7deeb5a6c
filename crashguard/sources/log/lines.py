"""A log's lines as the program wrote them, without what collectors and mail programs put in front."""

import io
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

MAX_LINE = 2_000_000  # A report on one line fits. A longer line is read in pieces.

_INVISIBLE = re.compile(r"\x1b\[[0-9;?]{0,30}[A-Za-z]|[\0\ufeff\u200b]")
_DATE = r"\d{4}[-/]\d\d[-/]\d\d[T ]"
_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d| UTC)?"
# A named group says which of several interleaved processes wrote the line.
_PREFIX = re.compile(
    "(?: {0,8}(?:"
    + "|".join(
        (
            r">",
            r"E  ",  # pytest
            r"(?P<compose>[\w.-]{1,100}) {1,60}\|(?= |$)",
            rf"(?:[A-Z][a-z]{{2}} [ \d]\d |{_DATE}){_TIME} "
            r"(?P<syslog>\S{1,99} (?:\S{1,99}\[\d+\]|kernel)):",
            rf"(?:{_DATE})?{_TIME}(?: std(?:err|out) [FP])?:?(?=\s|$)",
            rf"\[(?:{_DATE})?{_TIME}\]|\[ *\d+\.\d+\]|#\d+ \d+\.\d+(?= )",
            rf"(?P<job>[^\t]{{1,99}})\t[^\t]{{1,99}}\t{_DATE}{_TIME}",  # gh run view --log
            r"(?:- (?:[\w.]{1,99} - )?)?\[?(?:DEBUG|INFO|WARNING|WARN|ERROR|CRITICAL)\]?(?::| -)?(?= )",
            r"(?P<rank>\[\d+,\d+\]<std(?:err|out)>:|\[rank\d+\]:|\[[\w.-]{1,99}:\d+\])",
            r"(?P<ray>\([\w. ]{0,99}pid=[^)]{1,60}\))",
            r"(?P<pod>\[pod/\S{1,200}\])",
        )
    )
    + r")\s?){1,8}"
)
_WRAPPED_KEYS = ("log", "message", "msg", "MESSAGE", "textPayload")


class Line(NamedTuple):
    number: int
    source: str
    text: str


def read_lines(stream: io.BufferedReader) -> Iterator[Line]:
    # PowerShell's `>` writes UTF-16. A file that logrotate cut starts with NULs, and is not.
    encoding = json.detect_encoding(stream.peek(4)[:4].lstrip(b"\0"))
    file = io.TextIOWrapper(stream, encoding, errors="backslashreplace")
    for number, raw in enumerate(iter(lambda: file.readline(MAX_LINE), ""), 1):
        source, text = _without_prefix(raw.rstrip("\n"))
        if text.startswith('{"') and (inner := _unwrapped(text)) is not None:
            for piece in inner.rstrip("\r\n").split("\n"):
                yield Line(number, source, _without_prefix(piece)[1])
        else:
            yield Line(number, source, text)


def _without_prefix(text: str) -> tuple[str, str]:
    if not text.isprintable():
        text = _INVISIBLE.sub("", text).replace("\xa0", " ")
    prefix = _PREFIX.match(text)
    if not prefix:
        return "", text
    return "".join(filter(None, prefix.groups())), text[prefix.end() :]


def _unwrapped(text: str) -> str | None:
    """The program's text inside a record of Docker's json-file driver, or of a structured logger."""
    try:
        record = json.loads(text)
    except (ValueError, RecursionError):
        return None
    if "schema_version" in record:
        return None
    return next((record[key] for key in _WRAPPED_KEYS if isinstance(record.get(key), str)), None)
