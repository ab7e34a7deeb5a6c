"""What the process said as it died."""

from __future__ import annotations

import re
from itertools import dropwhile, takewhile
from os.path import basename

from crashguard.collect.watched_stderr import TAIL_BYTES, kept_for
from crashguard.facts import Facts
from crashguard.report.lost import STACK, lacks
from crashguard.report.roles import is_c_library, is_plumbing
from crashguard.report.types import NativeFrame
from crashguard.target.process import Target

MAX_ABORTING_FRAMES = 24
MAX_SEARCHED_BYTES = 64 << 20
MIN_PHRASE = 12  # Any large library holds the shorter ones.

_GIVING_UP = r"(?i)\b(?:fatal|error|abort\w*|fail\w*|cannot|can't|unable|panic|assert\w*|out of memory)\b"


def fatal_line(text: str) -> str | None:
    """The fatal message with which this output ends, if a known runtime printed it. It may span lines."""
    from crashguard.collect.stderr_tail import last_statement

    statement = last_statement(_whole_lines(text))
    return statement.text if statement else None


def collect(facts: Facts, target: Target) -> None:
    if target.request.message is not None:
        facts.report["message"] = target.request.message
    if not target.signal or facts.signal_name not in ("SIGABRT", "SIGILL", "SIGTRAP"):
        return
    if target.signal.code <= 0 and target.signal.sender_pid != target.incident.pid:
        return  # Another process sent the signal, so nothing that this one said led to it.
    exception = _exception(facts, target)
    said = target.abort_message.strip() if facts.signal_name == "SIGABRT" else None
    if not said and not (exception and target.exception_text):
        tail = target.stderr or (
            kept_for(target.live.stderr_inode(), target.variables) if target.live else ""
        )
        said = _from_stderr(_whole_lines(tail), facts, target)
        if exception and said and "what(): " not in said:
            said = exception if said.startswith("terminate called") else said
    facts.report["message"] = said or exception or facts.report["message"]


def _whole_lines(tail: str) -> str:
    """A cut may have parted a secret from the name that marks it."""
    return tail.partition("\n")[2] if len(tail.encode(errors="replace")) >= TAIL_BYTES else tail


def _exception(facts: Facts, target: Target) -> str | None:
    if not (mangled := target.exception_type):
        return None
    from crashguard.symbols.demangle import demangle

    facts.exception_type = name = demangle(f"_ZTS{mangled}").removeprefix("typeinfo name for ")
    facts.exception_text = text = "" if target.exception_text == name else target.exception_text
    return f"{name}: {text}" if text else name


def _from_stderr(text: str, facts: Facts, target: Target) -> str | None:
    """The stack must bear the words out: a child, or a panic that was caught, may have printed them."""
    if not text:
        return None
    from crashguard.collect.stderr_tail import closing_lines, last_statement

    frames = facts.native_run[:MAX_ABORTING_FRAMES]
    places = "\n".join(f"{basename(frame['library'] or '')} {frame['function'] or ''}" for frame in frames)
    caller = next(dropwhile(lambda frame: is_c_library(frame["library"]), frames), None)
    if statement := last_statement(text):
        is_nameless = caller and not caller["function"] and not is_plumbing(caller["library"], facts.report)
        if (is_nameless and not lacks(facts.report, "names", *STACK)) or re.search(
            statement.speaker.code, places
        ):
            return statement.text
    lines = list(dropwhile(lambda line: not line, reversed(closing_lines(text))))
    if lines and "QMessageLogger::fatal" in places:
        return None if statement else lines[0]
    if lines and caller and target.memory and facts.signal_name == "SIGABRT":
        if statement and _holds_words_of(statement.text.partition("\n")[0], caller, facts, target):
            return statement.text
        last = list(takewhile(lambda line: _holds_words_of(line, caller, facts, target), lines[:3]))
        if any(re.search(_GIVING_UP, line) for line in last):
            return "\n".join(reversed(last))
    return None


def _holds_words_of(line: str, frame: NativeFrame, facts: Facts, target: Target) -> bool:
    """Whether the line's first or longest phrase is a constant of the frame's library."""
    phrases = re.findall(r"[A-Za-z']{2,}(?: [A-Za-z']+)+", line)
    if not phrases or not target.memory or is_plumbing(frame["library"], facts.report):
        return False
    wanted = {" ".join(phrase.split()[:4]).encode() for phrase in (phrases[0], max(phrases, key=len))}
    regions = (r for r in facts.maps if r.path == frame["library"] and r.permissions[:2] == "r-")
    read = target.memory.read_up_to
    contents = (read(region.start, min(region.end - region.start, MAX_SEARCHED_BYTES)) for region in regions)
    return any(phrase in content for content in contents for phrase in wanted if len(phrase) >= MIN_PHRASE)
