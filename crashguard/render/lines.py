"""Lines of styled text, and a stack as such lines. `written` is the one place where text is made safe."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from itertools import repeat

from crashguard.render.details import Table, local_text
from crashguard.render.stack import NO_FRAME, Fold, Stacks, builtin_place
from crashguard.render.terminal import printable
from crashguard.report.code import plain_name
from crashguard.report.roles import is_users_own
from crashguard.report.types import Frame, Local, NativeFrame, PythonFrame
from crashguard.report.words import clipped

# Each is an ANSI code.
PLAIN, BOLD, DIM, FAULT, ADVICE, WARNING, OWN = "", "1", "2", "1;31", "1;32", "33", "1;36"
WIDTH = 100
UNLIMITED = sys.maxsize
NAME_COLUMN, LONGEST_NAME = 36, 70
AMPLE_LOCALS = 12  # From so many on, a view has room for more.
UNDER_FRAME = " " * 8

Line = list[tuple[str, str]]  # Pieces of text, each with its style.


def written(line: Line, colour: bool = False, width: int = UNLIMITED) -> str:
    pieces = []
    for text, style in line:
        safe = clipped(printable(text), width) if width > 3 else ""
        width -= len(safe)
        pieces.append(f"\x1b[{style}m{safe}\x1b[0m" if colour and style and safe else safe)
    return "".join(pieces).rstrip(" ")


def table_lines(table: Table, indent: str = "  ") -> Iterator[Line]:
    width = max((len(name) for name, _ in table if len(name) <= NAME_COLUMN), default=0)
    for name, value in table:
        yield [(indent + name.ljust(width) + "  ", DIM), (value, PLAIN)]


def stack_lines(
    stacks: Stacks, stack: list[Frame], *, full: bool, most_frames: int, most_locals: int
) -> Iterator[Line]:
    """One line a frame. `>` marks the user's own code. With `full`, no frame is folded."""
    rows = stacks.unfolded(stack) if full else stacks.shortened(stack, most_frames)
    frames = [row for row in rows if not isinstance(row, Fold)]
    names = {id(frame): _fitted(stacks.name(frame, full), full) for frame in frames}
    called = [
        builtin["function"] for row in frames if row["kind"] == "python" and (builtin := row.get("calling"))
    ]
    column = max((len(name) for name in (*names.values(), *called) if len(name) <= NAME_COLUMN), default=0)
    shown_locals = _chosen_locals(frames, most_locals)
    own = [id(frame) for frame in frames if frame["kind"] == "native" and stacks.is_authors(frame)]
    allowed = dict(zip(own, _variable_lines(most_locals), strict=False))
    last_package = None
    for row in rows:
        if isinstance(row, Fold):
            if not row.quiet:
                yield [(f"  ... {row.label}", DIM)]
            continue
        if row["kind"] == "python" and (builtin := row.get("calling")):
            place = f"  {builtin_place(builtin, full)} [{NO_FRAME}]"
            yield [(f"  {_fitted(builtin['function'], full).ljust(column)}", BOLD), (place, DIM)]
        is_own = row["kind"] == "python" and is_users_own(row)
        style = OWN if is_own else BOLD if row is frames[0] else PLAIN
        line = [(f"{'>' if is_own else ' '} {names[id(row)].ljust(column)}", style)]
        line.append((f"  {stacks.place(row, full)}", PLAIN if is_own else DIM))
        if (package := stacks.package(row)) and package != last_package:
            line.append((f" ({package})", PLAIN))
            last_package = package
        line += [(f" [{mark}]", DIM if row.get("inlined") else WARNING) for mark in stacks.marks(row)]
        if row["kind"] == "native":
            yield from _native(line, row, full, allowed.get(id(row), 0))
            continue
        is_innermost = row is next(other for other in frames if other["kind"] == "python")
        yield from _with_source(
            line, row["source"], BOLD if is_own else PLAIN, full or is_own or is_innermost
        )
        for local in row["locals"] or ():
            if id(local) in shown_locals:
                yield [(f"{UNDER_FRAME}{local['name']} = ", DIM), (local_text(local), PLAIN)]


def _with_source(line: Line, source: str | None, style: str, matters: bool) -> Iterator[Line]:
    """Source goes beside its frame if it fits there, and below only for a frame that matters."""
    source = (source or "").strip()
    if len(written(line)) + len(source) + 2 <= WIDTH:
        yield [*line, (f"  {source}", style)]
        return
    yield line
    if source and matters:
        yield [(f"      {source}", style)]


def _variable_lines(most_locals: int) -> Iterable[int]:
    """How many each of the author's native frames may take, innermost first."""
    if most_locals >= AMPLE_LOCALS:
        return repeat(4)
    return [2 if most_locals > 3 else 1, 1, 1][:most_locals]


def _native(line: Line, frame: NativeFrame, full: bool, most_lines: int) -> Iterator[Line]:
    if full and "original" in frame and frame["function"]:
        line = [*line, (f" [{frame['function']}]", DIM)]
    yield from _with_source(line, frame.get("source"), PLAIN, full or most_lines > 0)
    if not (frame.get("locals") and (full or most_lines)):
        return
    from crashguard.render import variables

    for local in frame.get("locals") or ():
        if local.get("faulted"):
            yield [(UNDER_FRAME + variables.fault_text(local), FAULT)]
    if not full:
        for text in variables.packed(frame, most_lines, WIDTH - len(UNDER_FRAME)):
            yield [(UNDER_FRAME + text, PLAIN)]
        return
    for local in frame.get("locals") or ():
        value = variables.value_text(local)
        yield [(f"{UNDER_FRAME}{local['name']} = ", DIM), (value, PLAIN), (f"  ({local['type']})", DIM)]


def _fitted(name: str, full: bool) -> str:
    if not full and len(name) > LONGEST_NAME:
        name = plain_name(name)
        name = name if len(name) <= LONGEST_NAME else _without_parameters(name)
        name = name if len(name) <= LONGEST_NAME else f"...{name[3 - LONGEST_NAME :]}"
    return printable(name)


def _without_parameters(name: str) -> str:
    end, depth = name.rfind(")"), 0
    for start in range(end, 0, -1):
        depth += (name[start] == ")") - (name[start] == "(")
        if depth == 0:
            return f"{name[:start]}(...){name[end + 1 :]}" if end - start > 4 else name
    return name


def _chosen_locals(frames: list[NativeFrame | PythonFrame], most: int) -> set[int]:
    """With little room: arrays and what the failing line names, from the innermost frames."""
    ranked: list[tuple[int, Local]] = []
    for depth, frame in enumerate(frame for frame in frames if frame["kind"] == "python"):
        named = _words(frame["source"]) if depth == 0 or is_users_own(frame) else []
        for local in frame["locals"] or ():
            is_used = local["name"].partition(".")[0].partition("[")[0] in named
            is_array = local["shape"] is not None
            is_telling = is_array or local["value"] is not None or "length" in local
            if most == UNLIMITED or is_array or (is_used and is_telling):
                ranked.append((2 - is_used - is_array, local))
    return {id(local) for _, local in sorted(ranked, key=lambda item: item[0])[:most]}


def _words(source: str | None) -> list[str]:
    return "".join(char if char.isalnum() or char == "_" else " " for char in source or "").split()
