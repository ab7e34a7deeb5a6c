"""An error from a worker of a pool, whose causes and frames reach the parent only as text."""

from __future__ import annotations

import builtins
import re
from typing import NamedTuple

MAX_TEXT = 1 << 20

# The standard library's pools and loky set one of these as the cause of the error.
_CARRIERS = ("RemoteTraceback", "_RemoteTraceback")
_LINK = r"\n\n(The above exception was the direct cause|During handling of the above exception).*:\n\n"
_FRAME = r'(?m)^  File "(.*)", line (\d+), in (.*)$'
_ERROR = r"(?ms)^(?!Traceback \()([\w.<>]+)(?:: (.*))?"

Place = tuple[str, str | None, str, int]  # A function, its qualified name, a file and a line.


class RemoteError(NamedTuple):
    error: BaseException  # A stand-in with the same text, and the same links to those before it.
    places: list[Place]  # Outermost first.


def remote_errors(error: BaseException) -> list[RemoteError]:
    """The worker's chain, oldest first. Nothing for an error that was raised here."""
    carrier = error.__cause__
    text = vars(carrier).get("tb") if type(carrier).__name__ in _CARRIERS else None
    if type(text) is not str:
        return []
    parts = re.split(_LINK, text[-MAX_TEXT:].strip().removeprefix('"""').removesuffix('"""').strip())
    chain: list[RemoteError] = []
    for link, section in zip(["", *parts[1::2]], parts[::2], strict=True):
        stand_in = _stand_in(section)
        if link.startswith("The above"):
            stand_in.__cause__ = chain[-1].error
        elif link:
            stand_in.__context__ = chain[-1].error
        frames = re.findall(_FRAME, section)
        chain.append(RemoteError(stand_in, [(name, None, file, int(line)) for file, line, name in frames]))
    return chain


def _stand_in(section: str) -> BaseException:
    name, text = found.groups("") if (found := re.search(_ERROR, section)) else ("", "")
    if about_a_file := re.match(r"\[Errno (\d+)\] ", text):
        return OSError(int(about_a_file[1]), text)
    kind = vars(builtins).get(name)
    try:
        return kind(text) if isinstance(kind, type) and issubclass(kind, BaseException) else Exception(text)
    except TypeError:  # Such as UnicodeDecodeError, which takes more.
        return ValueError(text)
