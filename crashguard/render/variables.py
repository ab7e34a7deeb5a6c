"""A native frame's variables in words. Nothing here is escaped yet."""

from __future__ import annotations

import re
from collections.abc import Iterator

from crashguard.report.types import Local, NativeFrame


def value_text(local: Local) -> str:
    """As in `117`, `0x55d0 <list, length 3>` or `<optimized out>`."""
    value, size = local["value"] or "", ""
    if "missing" in local:
        return f"<{local['missing']}>"
    if local["shape"] is not None:
        size = " ".join(filter(None, [local.get("dtype"), str(tuple(local["shape"]))]))
    elif "length" in local and "'" not in value:
        size = f"length {local['length']:,}"
    if size and value.endswith(">"):
        return f"{value[:-1]}, {size}>"
    return " ".join(filter(None, [value, size and f"<{size}>"])) or "..."


def fault_text(local: Local) -> str:
    value = "NULL" if local["value"] == "0x0" else value_text(local)
    return f"`{local['name']}` is {value}, and the access that failed went through it"


def _ranked(frame: NativeFrame) -> Iterator[Local]:
    """What the line names, then the arguments, then other variables that have a value."""
    line = " ".join((frame.get("source") or "").split())
    words = set(re.findall(r"\w+", line))

    def rank(local: Local) -> int:
        root, *steps = re.findall(r"\w+", local["name"]) or [""]
        is_known = local["value"] is not None or "length" in local
        if not is_known and "missing" not in local:
            return 9
        if steps and root in words and steps[0] == "shape":
            return 1
        if steps:
            return 0 if local["name"] in line else 9
        return (0 if root in words else 2 if local.get("argument") else 3) + (0 if is_known else 4)

    ranks = [(rank(local), local) for local in frame.get("locals") or () if not local.get("faulted")]
    return (local for place, local in sorted(ranks, key=lambda pair: pair[0]) if place < 7)


def packed(frame: NativeFrame, most: int, width: int) -> list[str]:
    """The most telling ones, several to a line."""
    lines: list[str] = []
    for local in _ranked(frame):
        text = f"{local['name']} = {value_text(local)}"
        if lines and len(lines[-1]) + len(text) + 2 <= width:
            lines[-1] += f", {text}"
        elif len(lines) < most:
            lines.append(text)
    return lines
