"""The DW_FORM_* encodings of attribute values (sections 7.5.5 and 7.5.6)."""

from __future__ import annotations

from crashguard.binaries.source import CorruptError, Cursor, Source, read_up_to

ADDR, STRING, SDATA, STRP, REF_ADDR, INDIRECT = 0x01, 0x08, 0x0D, 0x0E, 0x10, 0x16
SEC_OFFSET, DATA16, LINE_STRP, IMPLICIT_CONST, LOCLISTX, RNGLISTX = 0x17, 0x1E, 0x1F, 0x21, 0x22, 0x23
CONSTANTS = frozenset({0x05, 0x06, 0x07, 0x0B, SDATA, 0x0F, DATA16, IMPLICIT_CONST})  # data*, udata
ADDRESS_INDEXES = frozenset({0x1B, 0x29, 0x2A, 0x2B, 0x2C, 0x1F01})  # addrx, addrx1-4, GNU_addr_index
STRING_INDEXES = frozenset({0x1A, 0x25, 0x26, 0x27, 0x28, 0x1F02})  # strx, strx1-4, GNU_str_index
UNIT_REFERENCES = frozenset({0x11, 0x12, 0x13, 0x14, 0x15})  # ref1-8, ref_udata
# These point into the supplementary object file (section 7.3.6), which dwz makes.
SUPPLEMENT_REFERENCES = frozenset({0x1C, 0x24, 0x1F20})  # ref_sup4, ref_sup8, GNU_ref_alt
SUPPLEMENT_STRINGS = frozenset({0x1D, 0x1F21})  # strp_sup, GNU_strp_alt

_FORMS_BY_SIZE = {
    0: (0x19, IMPLICIT_CONST),  # flag_present
    1: (0x0B, 0x0C, 0x11, 0x25, 0x29),  # data1, flag, ref1, strx1, addrx1
    2: (0x05, 0x12, 0x26, 0x2A),  # data2, ref2, strx2, addrx2
    3: (0x27, 0x2B),  # strx3, addrx3
    4: (0x06, 0x13, 0x1C, 0x28, 0x2C),  # data4, ref4, ref_sup4, strx4, addrx4
    8: (0x07, 0x14, 0x20, 0x24),  # data8, ref8, ref_sig8, ref_sup8
    16: (DATA16,),
}
_OFFSETS = (STRP, REF_ADDR, SEC_OFFSET, LINE_STRP, *SUPPLEMENT_STRINGS, 0x1F20)  # GNU_ref_alt
_ULEB = frozenset({0x0F, 0x15, 0x1A, 0x1B, LOCLISTX, RNGLISTX, 0x1F01, 0x1F02})  # udata, ref_udata, indexes
_ULEB_BLOCKS = frozenset({0x09, 0x18})  # block, exprloc
_BLOCK_LENGTH_SIZES = {0x0A: 1, 0x03: 2, 0x04: 4}  # block1, block2, block4

# A form and its number. For DW_FORM_string and blocks, the number is its position.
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
        elif take_block(cursor, form) is None:
            raise CorruptError(f"it has an unknown DWARF form, {form:#x}")
        return form, position


def take_block(cursor: Cursor, form: int) -> bytes | None:
    """None for a form that is no block."""
    if form in _ULEB_BLOCKS:
        return cursor.take(cursor.uleb())
    return cursor.take(cursor.unsigned(_BLOCK_LENGTH_SIZES[form])) if form in _BLOCK_LENGTH_SIZES else None


def unit_header(section: Source, offset: int) -> tuple[Cursor, int, int]:
    """A cursor past the initial length (section 7.4), the size of the whole unit, and that of its offsets."""
    cursor = Cursor(read_up_to(section, offset, 64))
    length, offset_size = cursor.unsigned(4), 4
    if length == 0xFFFFFFFF:  # The 64-bit DWARF format.
        length, offset_size = cursor.unsigned(8), 8
    return cursor, cursor.position + length, offset_size
