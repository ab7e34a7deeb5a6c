"""The DW_TAG_subprogram and DW_TAG_inlined_subroutine DIEs that hold an address (section 3.3)."""

from __future__ import annotations

from crashguard.binaries.source import Cursor
from crashguard.symbols.dwarf import forms
from crashguard.symbols.dwarf.ranges import AT_LOW_PC, AT_RANGES, ranges_of, within
from crashguard.symbols.dwarf.units import AT_NAME, AT_SIBLING, Abbreviation, Die, Unit

MAX_INLINE_DEPTH = 128

_TAG_INLINED_SUBROUTINE, _TAG_SUBPROGRAM = 0x1D, 0x2E
_TAG_MODULE, _TAG_NAMESPACE, _TAG_LEXICAL_BLOCK = 0x1E, 0x39, 0x0B
_AT_LINKAGE_NAME, _AT_MIPS_LINKAGE_NAME = 0x6E, 0x2007
_BYTES_BETWEEN_CHECKS = 64 << 10


def scopes_at(unit: Unit, addresses: list[int]) -> dict[int, list[Die]]:
    """For each of the sorted addresses, its function and then the calls inlined there, outermost first."""
    content = unit.content
    scopes = _walk(unit, content, addresses, skipping=True)
    # GCC puts the code of lambdas, OpenMP regions and Fortran's inner procedures inside other DIEs.
    if left := [address for address in addresses if address not in scopes]:
        scopes |= _walk(unit, content, left, skipping=False)
    return scopes


def _walk(unit: Unit, content: bytes, addresses: list[int], skipping: bool) -> dict[int, list[Die]]:
    """With `skipping`, follow DW_AT_sibling past types, and functions that hold none of the addresses."""
    scopes: dict[int, list[Die]] = {}
    cursor = Cursor(content, unit.root_position)
    abbreviations = unit.abbreviations
    depth = next_check = 0
    function_depth = -1  # That of the last function that held an address, while we are inside it.
    while cursor.position < len(content):
        if not (code := cursor.uleb()):  # A null entry ends a chain of siblings (section 2.3).
            depth -= 1
            if depth == function_depth:
                function_depth = -1
                if len(scopes) == len(addresses):
                    break
            continue
        abbreviation = abbreviations[code]
        if abbreviation.size is not None and not abbreviation.has_children and not _has_code(abbreviation):
            cursor.position += abbreviation.size
            continue
        if cursor.position > next_check:
            unit.dwarf.deadline.check()
            next_check = cursor.position + _BYTES_BETWEEN_CHECKS
        is_function = abbreviation.tag == _TAG_SUBPROGRAM
        if _has_code(abbreviation) and (is_function or function_depth >= 0):
            die = Die(unit, cursor, abbreviation)
            sibling = die.values.get(AT_SIBLING)
            if held := within(addresses, ranges_of(die)):
                _enter(scopes, held, die, is_function)
                sibling = None
                if is_function and abbreviation.has_children and function_depth < 0:
                    function_depth = depth
        else:
            sibling = unit.pass_over(cursor, abbreviation)
            if abbreviation.tag in (_TAG_NAMESPACE, _TAG_MODULE, _TAG_LEXICAL_BLOCK):
                sibling = None
        if skipping and sibling and sibling[0] in forms.UNIT_REFERENCES and sibling[1] >= cursor.position:
            cursor.position = sibling[1]
        else:
            depth += abbreviation.has_children
    return scopes


def _has_code(abbreviation: Abbreviation) -> bool:
    return abbreviation.tag in (_TAG_SUBPROGRAM, _TAG_INLINED_SUBROUTINE) and (
        AT_LOW_PC in abbreviation.attributes or AT_RANGES in abbreviation.attributes
    )


def _enter(scopes: dict[int, list[Die]], held: list[int], die: Die, is_function: bool) -> None:
    for address in held:
        if is_function:
            scopes[address] = [die]
        elif 0 < len(scopes.get(address, ())) <= MAX_INLINE_DEPTH:
            scopes[address].append(die)


def function_name(die: Die) -> str | None:
    """DW_AT_linkage_name (section 2.22), which has the scope and the arguments, or else DW_AT_name."""
    plain = None
    for each in die.lineage():
        linked = each.string(_AT_LINKAGE_NAME) or each.string(_AT_MIPS_LINKAGE_NAME)
        if linked and linked.startswith(("_Z", "_R")):
            return linked
        plain = plain or each.string(AT_NAME)
    return plain
