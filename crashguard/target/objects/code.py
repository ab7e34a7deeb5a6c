"""Whether a live code object is what a source text compiles to."""

from __future__ import annotations

import opcode
import warnings
from collections.abc import Iterator
from types import CodeType

from crashguard.target.memory import UnreadableError
from crashguard.target.objects import containers, scalars
from crashguard.target.objects.frames import MAX_SLOTS, slot_names
from crashguard.target.objects.heap import Object
from crashguard.target.objects.lines import line_runs

MAX_NESTING = 20  # Of constant tuples, and of code.
MAX_NAMES = 65_536

# The interpreter replaces an instruction that has run with a specialized or instrumented one
# (PEP 659, PEP 669).
_PLAIN = {number for name, number in opcode.opmap.items() if not name.startswith("INSTRUMENTED_")}
_CACHE, _COMPILED_BY_JIT = opcode.opmap.get("CACHE"), opcode.opmap.get("ENTER_EXECUTOR")


def compiled(source: str, optimize: int) -> list[CodeType]:
    """All code objects of a module, or none if it does not compile. Nothing is run."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return list(_nested(compile(source, "", "exec", dont_inherit=True, optimize=optimize)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def is_same(live: Object, fresh: CodeType) -> bool:
    """Equal in positions, instructions, names and constants."""
    try:
        layout = live.expect("code")
        variables = {*fresh.co_varnames, *fresh.co_cellvars, *fresh.co_freevars}
        return (
            live.integer(layout.code_first_line, 4) == fresh.co_firstlineno
            and _equals(live.field(layout.code_line_table), fresh.co_linetable)
            and _has_instructions(live, fresh.co_code)
            and _equals(live.field(layout.code_names), fresh.co_names)
            and _equals(live.field(layout.code_constants), fresh.co_consts)
            and _begins_with([name for name, _ in slot_names(live)], fresh.co_varnames, variables)
        )
    except UnreadableError:
        return False


def is_alike(live: Object, fresh: CodeType) -> bool:
    """For code of another version of Python: equal in the lines that have code, the names and the numbers.

    Versions differ in which comprehensions have code of their own, so nested code counts as its parent's.
    """
    try:
        first = live.integer(live.expect("code").code_first_line, 4)
        if first != fresh.co_firstlineno:
            return False
        lines, words = _live_traits(live)
    except UnreadableError:
        return False
    parts = list(_nested(fresh))
    its_lines = {line for part in parts for _, _, line in part.co_lines()}
    its_words = {
        word
        for part in parts
        for word in (*part.co_names, *part.co_varnames, *part.co_freevars, *part.co_cellvars)
    }
    return _same_lines(lines, its_lines, first) and _plain(words) == _plain(its_words)


def _live_traits(code: Object, depth: int = 0) -> tuple[set[int | None], set[str]]:
    layout, heap = code.heap.layout, code.heap
    lines = {line for _, line in line_runs(code)}
    names = (
        containers.key_text(heap, each) for each in containers.items(code.field(layout.code_names), MAX_NAMES)
    )
    words = {*filter(None, names), *(name for name, _ in slot_names(code))}
    for constant in map(heap.object_at, containers.items(code.field(layout.code_constants), MAX_NAMES)):
        if constant.is_a("code") and depth < MAX_NESTING:
            inner_lines, inner_words = _live_traits(constant, depth + 1)
            lines, words = lines | inner_lines, words | inner_words
    return lines, words


def _same_lines(lines: set[int | None], others: set[int | None], first: int) -> bool:
    return lines - {None, 0, first} == others - {None, 0, first}


def _plain(names: set[str]) -> set[str]:
    """Less those that a compiler adds."""
    return {name for name in names if name.isidentifier() and not name.startswith("__")}


def _begins_with(slots: list[str], plain: tuple[str, ...], variables: set[str]) -> bool:
    return tuple(slots[: len(plain)]) == plain[:MAX_SLOTS] and variables.issuperset(slots)


def _has_instructions(live: Object, expected: bytes) -> bool:
    layout = live.heap.layout
    if layout.code_bytes is not None:
        return _equals(live.field(layout.code_bytes), expected)
    found = live.heap.memory.read(live.address + layout.code_instructions, len(expected))
    return all(
        expected[at] == _CACHE
        or found[at] == _COMPILED_BY_JIT
        or (found[at + 1] == expected[at + 1] and (found[at] == expected[at] or found[at] not in _PLAIN))
        for at in range(0, len(expected), 2)
    )


def _equals(live: Object, constant: object, depth: int = 0) -> bool:
    if live.type.name != type(constant).__name__:
        return False
    if isinstance(constant, tuple) and depth < MAX_NESTING:
        items = containers.items(live, len(constant) + 1)
        return len(items) == len(constant) and all(
            _equals(live.heap.object_at(item), expected, depth + 1)
            for item, expected in zip(items, constant, strict=True)
        )
    if isinstance(constant, str | bytes):
        return scalars.scalar(live, len(constant)) == constant
    if isinstance(constant, int | float):
        return repr(scalars.scalar(live, 0)) == repr(constant)  # A NaN does not equal itself.
    return True
