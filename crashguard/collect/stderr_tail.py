"""Find, at the end of standard error, the words with which the process gave up.

A line counts only if nothing follows it but what its speaker goes on to print.
"""

import re
from typing import NamedTuple

from crashguard.facts import last_words

MAX_CHARACTERS = 64 << 10
MAX_LINE = 2_000
MAX_MESSAGE_LINES = 12

_FAULTHANDLER = r"^Fatal Python error: (?:Aborted|Illegal instruction|Segmentation fault)$"
# What a stack dump or a handler of SIGABRT prints.
_DUMP = (
    r"\s|$|#\d|\*\*\* |PC: @|\[bt\] |Stack trace|(?:Current thread|Thread) 0x|Stack \(most recent"
    r"|Current thread's C stack|Extension modules: |<Cannot show|<no Python frame"
)
_RUST_NOTES = r"note: |stack backtrace:|thread caused non-unwinding panic|fatal runtime error: "
_SECOND_PANIC = r"panic in a (?:function that cannot unwind|destructor during cleanup)"


class Speaker(NamedTuple):
    opening: str  # The pattern of its first line.
    code: str  # A pattern for "LIBRARY FUNCTION" of a frame on the stack when it aborts.
    more: str = r"(?!)"  # Further lines of the message.
    free_after: str = r"(?!)"  # After such a line the message goes on in any words.
    trailer: str = r"(?!)"  # What it prints after the message.


_RUST_CODE = r" (?:std|core|alloc)::(?:panic|sys|process|alloc|rt)|rust_|__rustc"
_SPEAKERS = (
    Speaker(last_words.PANIC, _RUST_CODE, free_after=r".*:$", trailer=_RUST_NOTES),
    Speaker(last_words.RUST, _RUST_CODE, trailer=_RUST_NOTES),
    Speaker(
        last_words.TERMINATE,
        r"terminate|__cxa_|libstdc\+\+|libc\+\+",
        more=r"\s+what\(\): |terminate called ",
        free_after=r"\s+what\(\): ",
    ),
    Speaker(
        last_words.PYTHON,
        r"Py_Fatal|fatal_error",
        trailer=r"Python runtime state: |Traceback \(|[\w.]+(?:Error|Exception)\b|Enable tracemalloc",
    ),
    Speaker(last_words.OPENMP, r"__kmp|libi?omp", more=r"OMP: "),
    Speaker(last_words.QT, r"libQt|QMessageLogger", trailer=r"Available platform plugins"),
    Speaker(last_words.LLVM, r"llvm|LLVM", more=r"Allocation failed|Buffer allocation failed"),
    Speaker(last_words.CHECK, r"Log|log|Fatal|fatal|Check|check"),
    Speaker(last_words.ASSERTION, r"[aA]ssert|__libc_fatal", trailer=r"Bail out! "),
    Speaker(last_words.GLIB, r" _?g_log"),
    Speaker(
        last_words.FORTRAN,
        r"gfortran",
        more=r"Allocation would exceed|Memory allocation failed",
        trailer=r"Error termination\. Backtrace:|Could not print backtrace",
    ),
    Speaker(last_words.ALLOCATOR, r"alloc|free"),
    Speaker(last_words.FORTIFY, r"_chk|__fortify"),
)


class Statement(NamedTuple):
    text: str
    speaker: Speaker


def last_statement(text: str) -> Statement | None:
    lines = closing_lines(text)
    found = None
    for index in reversed(range(len(lines))):
        speaker = next((each for each in _SPEAKERS if re.search(each.opening, lines[index])), None)
        if speaker is None or lines[index].startswith(
            ("crashguard: ", "Cause: ", "Symptom: ", "Message: ", "  - ", "Bail out! ")
        ):
            continue
        message = _message(speaker, lines[index:])
        if message is None:
            break
        found, lines = Statement(message, speaker), lines[:index]
        # These only say how an earlier statement came to end the process.
        if not re.search(rf"{_SECOND_PANIC}|^fatal runtime error: |^terminate called (?:wi|rec)", message):
            break
    if found and found.text.startswith("Fortran runtime") and lines and lines[-1].startswith("At line "):
        return found._replace(text=f"{lines[-1]}\n{found.text}")
    return found


def closing_lines(text: str) -> list[str]:
    """The last lines, less the dump that `faulthandler` added when the signal came."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", text[-MAX_CHARACTERS:])
    lines = [line[:MAX_LINE].rstrip() for line in text.rstrip().splitlines()]
    for index in reversed(range(len(lines))):
        if re.search(_FAULTHANDLER, lines[index]):
            return lines[:index] if all(re.match(_DUMP, line) for line in lines[index + 1 :]) else []
    return lines


def _message(speaker: Speaker, lines: list[str]) -> str | None:
    """None if other output follows it."""
    message, is_free = lines[:1], bool(re.match(speaker.free_after, lines[0]))
    has_ended = False
    for line in lines[1:]:
        is_trailer = re.match(speaker.trailer, line)
        has_room = len(message) < MAX_MESSAGE_LINES
        if not has_ended and not is_trailer and has_room and (is_free or re.match(speaker.more, line)):
            message.append(line)
            is_free = is_free or bool(re.match(speaker.free_after, line))
        elif is_trailer or re.match(_DUMP, line) or (is_free and not has_ended and re.match("frame #", line)):
            has_ended = has_ended or bool(is_trailer)
        else:
            return None
    return "\n".join(message).strip()
