"""How attribute values are encoded (DWARF 5, section 7.5.5)."""

from __future__ import annotations

from crashguard.binaries.cursor import Cursor
from crashguard.binaries.source import CorruptError

ADDR, STRING, SDATA, STRP, REF_ADDR, INDIRECT = 0x01, 0x08, 0x0D, 0x0E, 0x10, 0x16
SEC_OFFSET, LINE_STRP, IMPLICIT_CONST, RNGLISTX = 0x17, 0x1F, 0x21, 0x23
ADDRESS_INDEXES = frozenset({0x1B, 0x29, 0x2A, 0x2B, 0x2C, 0x1F01})
STRING_INDEXES = frozenset({0x1A, 0x25, 0x26, 0x27, 0x28, 0x1F02})
UNIT_REFERENCES = frozenset({0x11, 0x12, 0x13, 0x14, 0x15})
# These point into the file that dwz shares between debug files: DWARF 5's forms, and GNU's.
SUPPLEMENT_REFERENCES = frozenset({0x1C, 0x24, 0x1F20})
SUPPLEMENT_STRINGS = frozenset({0x1D, 0x1F21})

_FORMS_BY_SIZE = {
    0: (0x19, IMPLICIT_CONST),
    1: (0x0B, 0x0C, 0x11, 0x25, 0x29),
    2: (0x05, 0x12, 0x26, 0x2A),
    3: (0x27, 0x2B),
    4: (0x06, 0x13, 0x1C, 0x28, 0x2C),
    8: (0x07, 0x14, 0x20, 0x24),
    16: (0x1E,),
}
_OFFSETS = (STRP, REF_ADDR, SEC_OFFSET, LINE_STRP, 0x1D, 0x1F20, 0x1F21)
_ULEB = frozenset({0x0F, 0x15, 0x1A, 0x1B, 0x22, RNGLISTX, 0x1F01, 0x1F02})
_ULEB_BLOCKS = frozenset({0x09, 0x18})
_BLOCK_LENGTH_SIZES = {0x0A: 1, 0x03: 2, 0x04: 4}

# A form and its number. For a string that stands in place, the number is its position.
Value = tuple[int, int]


class Encoding:
    """The sizes that one unit or line table uses."""

    def __init__(self, version: int, offset_size: int, address_size: int) -> None:
        if not 2 <= version <= 5 or address_size not in (4, 8):
            raise CorruptError(f"it has DWARF of version {version} with {address_size}-byte addresses")
        self.version, self.offset_size, self.address_size = version, offset_size, address_size
        self.sizes = {form: size for size, forms in _FORMS_BY_SIZE.items() for form in forms}
        self.sizes |= dict.fromkeys(_OFFSETS, offset_size)
        self.sizes |= dict.fromkeys((ADDR, REF_ADDR) if version == 2 else (ADDR,), address_size)

    def read(self, cursor: Cursor, form: int) -> Value:
        if form == INDIRECT:
            form = cursor.uleb()
        position = cursor.position
        if form in self.sizes:
            return form, cursor.unsigned(self.sizes[form])
        if form in _ULEB:
            return form, cursor.uleb()
        if form == SDATA:
            return form, cursor.sleb()
        if form == STRING:
            cursor.string()
        elif form in _ULEB_BLOCKS:
            cursor.take(cursor.uleb())
        elif form in _BLOCK_LENGTH_SIZES:
            cursor.take(cursor.unsigned(_BLOCK_LENGTH_SIZES[form]))
        else:
            raise CorruptError(f"it has an unknown DWARF form, {form:#x}")
        return form, position


def initial_length(cursor: Cursor) -> tuple[int, int]:
    """How many bytes follow, and the size of the offsets in them."""
    length = cursor.unsigned(4)
    return (cursor.unsigned(8), 8) if length == 0xFFFFFFFF else (length, 4)
