"""The variables that are in scope at an address (chapter 4), and what a call passed (section 3.4)."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from crashguard.symbols.dwarf import Scope
from crashguard.symbols.dwarf.expressions import register_of
from crashguard.symbols.dwarf.locations import AT_LOCATION
from crashguard.symbols.dwarf.ranges import AT_LOW_PC, AT_RANGES, ranges_of, within
from crashguard.symbols.dwarf.types import AT_CONST_VALUE, AT_DECLARATION
from crashguard.symbols.dwarf.units import AT_ABSTRACT_ORIGIN, Die, Unit

MAX_NESTING = 64  # Of blocks and inlined calls.
MAX_UNIT_FOR_GLOBALS = 2 << 20  # They are found by reading all of it.

TAG_PARAMETER = 0x05
_TAG_BLOCK, _TAG_INLINED, _TAG_VARIABLE = 0x0B, 0x1D, 0x34
_AT_DECL_FILE, _AT_DECL_LINE = 0x3A, 0x3B
# Each as DWARF 5 has it, and as GCC had it before.
_TAG_CALL_SITE, _TAG_CALL_PARAMETER = (0x48, 0x4109), (0x49, 0x410A)
_AT_RETURN_PC, _AT_CALL_ORIGIN = (0x7D, AT_LOW_PC), (0x7F, AT_ABSTRACT_ORIGIN)
_AT_CALL_VALUE, _AT_CALL_TARGET, _AT_TAIL_CALL = (0x7E, 0x2111), (0x83, 0x2113), (0x82, 0x2115)
_AT_CALL_PARAMETER = (0x80, AT_ABSTRACT_ORIGIN)
_AT_ALL_CALLS = (0x7A, 0x7C, 0x2116, 0x2117)  # Each says that no tail call is left out.


def variables_in(scope: Scope) -> dict[str, Die]:
    """Arguments first. A variable of an inner block hides its namesakes."""
    found: dict[str, Die] = {}
    for die in _declared(scope.die, scope.address, MAX_NESTING):
        if (name := die.name) and AT_DECLARATION not in die.values and not _is_yet_to_come(die, scope):
            found[name] = die
    return dict(sorted(found.items(), key=lambda item: item[1].tag != TAG_PARAMETER))


def _declared(owner: Die, address: int, depth: int) -> Iterator[Die]:
    children = list(owner.children({TAG_PARAMETER, _TAG_VARIABLE, _TAG_BLOCK}))
    own = [die for die in children if die.tag in (TAG_PARAMETER, _TAG_VARIABLE)]
    if origin := owner.follow(AT_ABSTRACT_ORIGIN):  # It has the order, and what this copy has lost.
        yield from origin.children({TAG_PARAMETER, _TAG_VARIABLE})
    yield from own
    for die in children if depth else ():
        has_code = AT_LOW_PC in die.values or AT_RANGES in die.values
        if die.tag == _TAG_BLOCK and (not has_code or within([address], ranges_of(die))):
            # Of a block without code, only the blocks inside it can be in scope.
            inner = _declared(die, address, depth - 1)
            yield from inner if has_code else (each for each in inner if AT_LOCATION in each.values)


def _is_yet_to_come(die: Die, scope: Scope) -> bool:
    """Declared below the line that is running, so that its slot holds whatever was there before."""
    declared = die.having(_AT_DECL_LINE)
    is_same_file = (
        declared.unit is scope.die.unit and die.having(_AT_DECL_FILE).number(_AT_DECL_FILE) == scope.file
    )
    is_below = is_same_file and (declared.number(_AT_DECL_LINE) or 0) > (scope.line or 1 << 31)
    is_tracked = AT_CONST_VALUE in die.values or (AT_LOCATION in die.values and not die.block(AT_LOCATION))
    return is_below and die.tag != TAG_PARAMETER and not is_tracked


def globals_of(unit: Unit) -> dict[str, Die]:
    """Those that the unit defines under a name that no other has."""
    found: dict[str, list[Die]] = {}
    for die in unit.root.children({_TAG_VARIABLE}) if unit.size <= MAX_UNIT_FOR_GLOBALS else ():
        if AT_LOCATION in die.values and (name := die.name):
            found.setdefault(name, []).append(die)
    return {name: dies[0] for name, dies in found.items() if len(dies) == 1}


def _which(die: Die, attributes: tuple[int, ...]) -> int:
    return next((name for name in attributes if name in die.values), 0)


class CallSite:
    def __init__(self, die: Die) -> None:
        self._die, self.unit = die, die.unit
        returns = die.values.get(_which(die, _AT_RETURN_PC))
        self.return_address = die.unit.address(returns) if returns else None
        self.is_tail_call = bool(_which(die, _AT_TAIL_CALL))
        self.target = die.block(_which(die, _AT_CALL_TARGET))  # An expression, for an indirect call.

    @property
    def callee(self) -> Die | None:
        return self._die.follow(_which(self._die, _AT_CALL_ORIGIN))

    def in_register(self, number: int) -> bytes | None:
        """An expression for the argument's value in the caller's frame."""
        return self._value(lambda die: register_of(die.block(AT_LOCATION) or b"") == number)

    def for_parameter(self, position: int) -> bytes | None:
        """The same for one that the callee's copy does without. `position` is that of its DIE."""
        return self._value(lambda die: die.number(_which(die, _AT_CALL_PARAMETER)) == position)

    def _value(self, is_wanted: Callable[[Die], bool]) -> bytes | None:
        die = next(filter(is_wanted, self._die.children(_TAG_CALL_PARAMETER)), None)
        return die.block(_which(die, _AT_CALL_VALUE)) if die else None


def call_sites(function: Die, depth: int = MAX_NESTING) -> Iterator[CallSite]:
    for die in function.children({*_TAG_CALL_SITE, _TAG_BLOCK, _TAG_INLINED}):
        if die.tag in _TAG_CALL_SITE:
            yield CallSite(die)
        elif depth:
            yield from call_sites(die, depth - 1)


def may_tail_call(function: Die) -> bool:
    """Then it may have come back to itself with other arguments, and left no frame to show it."""
    return not _which(function, _AT_ALL_CALLS) or any(site.is_tail_call for site in call_sites(function))
