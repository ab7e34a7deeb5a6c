"""Keep the crashed program's text from acting on a terminal."""

from __future__ import annotations

import os
import sys


def printable(text: str) -> str:
    """The text on one line, with control characters and invisible ones written as escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def wants_colour(descriptor: int) -> bool:
    return os.isatty(descriptor) and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def note(text: str) -> None:
    """Tell the user something, outside the output that they may be piping."""
    print(f"crashguard: {printable(text)}", file=sys.stderr)
