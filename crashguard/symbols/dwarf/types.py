"""The types of variables (chapter 5)."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Literal

from crashguard.binaries.source import CorruptError, Cursor
from crashguard.symbols.dwarf import forms
from crashguard.symbols.dwarf.units import AT_TYPE, Die

MAX_DEPTH = 16  # Of typedefs, pointers or bases, one inside the other.
MAX_MEMBERS = 256

FLOATS = {4: "<f", 8: "<d"}  # As `struct` writes them, by size.

Kind = Literal["integer", "bool", "float", "enum", "pointer", "array", "struct", "other"]

AT_CONST_VALUE, AT_DECLARATION = 0x1C, 0x3C
_AT_BYTE_SIZE, _AT_BIT_OFFSET, _AT_BIT_SIZE, _AT_LOWER_BOUND, _AT_UPPER_BOUND = 0x0B, 0x0C, 0x0D, 0x22, 0x2F
_AT_COUNT, _AT_MEMBER_LOCATION, _AT_ENCODING, _AT_DATA_BIT_OFFSET = 0x37, 0x38, 0x3E, 0x6B
_AT_LANGUAGE = 0x13
_ARRAY, _CLASS, _ENUMERATION, _MEMBER, _STRUCTURE, _SUBROUTINE, _TYPEDEF, _UNION = 1, 2, 4, 13, 19, 21, 22, 23
_INHERITANCE, _SUBRANGE, _BASE, _ENUMERATOR = 0x1C, 0x21, 0x24, 0x28
_POINTERS = {0x0F: "*", 0x10: "&", 0x42: "&&"}
_QUALIFIERS = {0x26: "const", 0x35: "volatile", 0x37: "", 0x47: "_Atomic"}  # `restrict` is not shown.
_KINDS: dict[int, Kind] = {_ARRAY: "array", _ENUMERATION: "enum", _CLASS: "struct", _STRUCTURE: "struct"}
_KINDS |= {_UNION: "struct", **dict.fromkeys(_POINTERS, "pointer")}
# DW_ATE_* (section 7.8).
_SIGNED, _SIGNED_CHAR, _UNSIGNED, _UNSIGNED_CHAR, _UTF = 5, 6, 7, 8, 16
_ENCODINGS: dict[int | None, Kind] = {2: "bool", 4: "float"}
_ENCODINGS |= dict.fromkeys((_SIGNED, _SIGNED_CHAR, _UNSIGNED, _UNSIGNED_CHAR, _UTF), "integer")
_FORTRAN = (0x07, 0x08, 0x0E, 0x22, 0x23, 0x2D)  # DW_LANG_*
_OP_PLUS_UCONST = b"\x23"


class Member:
    def __init__(self, name: str, type: Type, offset: int, bits: int | None) -> None:
        """`offset` is in bits. `bits` is the width of a bit field."""
        self.name, self.type, self.offset, self.bits = name, type, offset, bits


def type_of(die: Die) -> Type:
    return Type(die.having(AT_TYPE).follow(AT_TYPE))


def constant(die: Die, attribute: int) -> int | None:
    """None also for one that is computed at run time."""
    form, number = die.values.get(attribute, (0, 0))
    return number if form in forms.CONSTANTS else None


def is_fortran(die: Die) -> bool:
    return die.unit.root.number(_AT_LANGUAGE) in _FORTRAN


class Type:
    """None is void. `indexed` is how many dimensions of an array have been taken off."""

    def __init__(self, die: Die | None, indexed: int = 0) -> None:
        self._declared, self._indexed = die, indexed
        for _ in range(MAX_DEPTH):
            if die is None or (die.tag != _TYPEDEF and die.tag not in _QUALIFIERS):
                break
            die = die.follow(AT_TYPE)
        self._die, tag = die, die.tag if die else 0
        self._encoding = die.number(_AT_ENCODING) if die else None
        self.kind = (_ENCODINGS.get(self._encoding) if tag == _BASE else _KINDS.get(tag)) or "other"
        self.is_reference = _POINTERS.get(tag, "*") != "*"
        if die and tag == _ARRAY and is_fortran(die):  # It may be a descriptor, and is in column order.
            self.kind = "other"

    @property
    def name(self) -> str:
        """As it was declared."""
        return _name(self._declared, MAX_DEPTH)

    @property
    def tag_name(self) -> str:
        """Behind any typedef."""
        return (self._die and self._die.name) or ""

    @cached_property
    def target(self) -> Type:
        """What a pointer points at, an array holds, or an enum is stored as."""
        if self.kind == "array" and self._indexed + 1 < len(self._counts):
            return Type(self._die, self._indexed + 1)
        return Type(self._die and self._die.follow(AT_TYPE))

    @property
    def is_char(self) -> bool:
        return self._encoding in (_SIGNED_CHAR, _UNSIGNED_CHAR) and self.tag_name == "char"

    @property
    def is_signed(self) -> bool:
        encoding = self._encoding or (self.target._encoding if self.kind == "enum" else None)
        return encoding in (_SIGNED, _SIGNED_CHAR)

    @cached_property
    def _counts(self) -> list[int | None]:
        return list(_counts(self._die)) if self._die else []

    @property
    def count(self) -> int | None:
        """Of an array's elements."""
        return self._counts[self._indexed] if self._counts else None

    @cached_property
    def size(self) -> int | None:
        type, factor = self, 1
        for _ in range(MAX_DEPTH):
            if type._die is None or type.kind != "array":
                break
            type, factor = type.target, factor * (type.count or 0)
        if type._die and type.kind == "pointer":
            return factor * type._die.unit.encoding.address_size or None
        return factor * ((type._die and constant(type._die, _AT_BYTE_SIZE)) or 0) or None

    def enumerator(self, number: int) -> str | None:
        modulus = 1 << 8 * (self.size or 0)
        for die in self._die.children({_ENUMERATOR}) if self._die else ():
            if (value := constant(die, AT_CONST_VALUE)) is not None and value % modulus == number % modulus:
                return die.name
        return None

    @cached_property
    def members(self) -> list[Member]:
        """With those of its bases and of its nameless members, as the source can name them."""
        found: list[Member] = []
        self._add_members(found, 0, MAX_DEPTH, iter(range(MAX_MEMBERS)))
        return list({member.name: member for member in found}.values())  # A class hides its base's.

    def _add_members(self, found: list[Member], start: int, depth: int, allowance: Iterator[int]) -> None:
        dies = self._die.children({_MEMBER, _INHERITANCE}) if self._die and self.kind == "struct" else ()
        for die, _ in zip(dies, allowance, strict=False):
            if AT_DECLARATION in die.values or (offset := _bit_offset(die)) is None:
                continue
            if name := die.name:
                found.append(Member(name, type_of(die), start + offset, constant(die, _AT_BIT_SIZE)))
            elif depth:
                type_of(die)._add_members(found, start + offset, depth - 1, allowance)


def _counts(array: Die) -> Iterator[int | None]:
    for die in array.children({_SUBRANGE}):
        last = constant(die, _AT_UPPER_BOUND)
        count = constant(die, _AT_COUNT) if last is None else last + 1 - (constant(die, _AT_LOWER_BOUND) or 0)
        yield count if count is not None and 0 <= count < 1 << 48 else None


def _bit_offset(member: Die) -> int | None:
    """Section 5.7.6. None for a virtual base, whose place the object holds."""
    if _AT_DATA_BIT_OFFSET in member.values:
        return constant(member, _AT_DATA_BIT_OFFSET)
    start = constant(member, _AT_MEMBER_LOCATION) or 0
    if expression := member.block(_AT_MEMBER_LOCATION):
        if not expression.startswith(_OP_PLUS_UCONST):
            return None
        start = Cursor(expression, 1).uleb()
    if (from_top := constant(member, _AT_BIT_OFFSET)) is None:
        return 8 * start
    from_top -= from_top >> 63 << 64  # It is negative in a packed struct.
    size = constant(member, _AT_BYTE_SIZE) or type_of(member).size or 0
    return 8 * (start + size) - from_top - (constant(member, _AT_BIT_SIZE) or 0)


def _name(die: Die | None, depth: int) -> str:
    if not depth:
        raise CorruptError("a type holds itself")
    if die is None:
        return "void"
    if name := die.name:
        return name
    if die.tag not in (*_POINTERS, *_QUALIFIERS, _ARRAY):
        return {_SUBROUTINE: "function", _ENUMERATION: "enum", _UNION: "union"}.get(die.tag, "struct")
    inner = _name(die.follow(AT_TYPE), depth - 1)
    if die.tag == _ARRAY:
        return inner + "".join(f"[{count or ''}]" for count in _counts(die))
    if die.tag in _POINTERS:
        return f"{inner}{'' if inner.endswith('*') else ' '}{_POINTERS[die.tag]}"
    qualifier = _QUALIFIERS[die.tag]
    return inner if inner.endswith(("*", "&")) or inner.startswith(qualifier) else f"{qualifier} {inner}"
