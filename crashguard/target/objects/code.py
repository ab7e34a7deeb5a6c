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

MAX_NESTING = 20  # Of constant tuples.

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
