"""A unit's line number program, in .debug_line (section 6.2)."""

from __future__ import annotations

import posixpath
from bisect import bisect_left

from crashguard.binaries.source import CorruptError, Cursor
from crashguard.symbols.dwarf.forms import STRING, Encoding, Value, unit_header
from crashguard.symbols.dwarf.ranges import is_discarded
from crashguard.symbols.dwarf.units import Unit

_AT_COMP_DIR = 0x1B
_LNCT_PATH, _LNCT_DIRECTORY_INDEX = 1, 2
# DW_LNS_* standard opcodes and DW_LNE_* extended ones (sections 6.2.5.2, 6.2.5.3 and 7.22).
_EXTENDED, _COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE, _SET_COLUMN = range(6)
_CONST_ADD_PC, _FIXED_ADVANCE_PC = 8, 9
_END_SEQUENCE, _SET_ADDRESS = b"\1", b"\2"
_BYTES_BETWEEN_CHECKS = 64 << 10
_NO_ADDRESS = 1 << 200


class LineTable:
    """Reads the header (section 6.2.4) at once. `offset` is the unit's DW_AT_stmt_list."""

    def __init__(self, unit: Unit, offset: int) -> None:
        self._unit = unit
        section = unit.dwarf.section(".debug_line")
        header, size, offset_size = unit_header(section, offset)
        self._data = section.read(offset + header.position, size - header.position)
        cursor = Cursor(self._data)
        version = cursor.unsigned(2)
        address_size = cursor.take(2)[0] if version >= 5 else unit.encoding.address_size
        encoding = Encoding(version, offset_size, address_size)
        self._program_at = cursor.unsigned(offset_size) + cursor.position
        self._step = cursor.take(3 if version >= 4 else 2)[0]  # minimum_instruction_length
        self._line_base = int.from_bytes(cursor.take(1), "little", signed=True)
        self._line_range, self._opcode_base = cursor.take(2)
        if not self._line_range:
            raise CorruptError("a line table's header is damaged")
        self._operand_counts = b"\0" + cursor.take(self._opcode_base - 1)  # standard_opcode_lengths
        if version >= 5:
            self._folders, self._files = _entries(cursor, encoding), _entries(cursor, encoding)
        else:  # Both count from 1, and directory 0 is DW_AT_comp_dir.
            self._folders, self._files = [{}, *_old_entries(cursor, 0)], [{}, *_old_entries(cursor, 3)]

    def file(self, index: int | None) -> str | None:
        name = self._path(self._files, index)
        if index is None or not name:
            return None
        folder_index = self._files[index].get(_LNCT_DIRECTORY_INDEX, (0, 0))[1]
        compiled_in = self._path(self._folders, 0) or self._unit.root.string(_AT_COMP_DIR) or ""
        folder = self._path(self._folders, folder_index) if folder_index else ""
        return posixpath.normpath(posixpath.join(compiled_in, folder or "", name))

    def _path(self, entries: list[dict[int, Value]], index: int | None) -> str | None:
        if index is None or not 0 <= index < len(entries) or _LNCT_PATH not in entries[index]:
            return None
        return self._unit.string(entries[index][_LNCT_PATH], self._data)

    def rows_at(self, addresses: list[int]) -> dict[int, tuple[int, int]]:
        """The file's index and the line for each of the sorted addresses that the table covers."""
        try:
            return self._run(addresses)
        except IndexError:
            raise CorruptError("a line table is cut off") from None

    def _run(self, addresses: list[int]) -> dict[int, tuple[int, int]]:
        # The state machine of section 6.2.2. It takes a step for each byte, so common opcodes use no cursor.
        data, position, end = self._data, self._program_at, len(self._data)
        cursor = Cursor(data)
        opcode_base, operand_counts = self._opcode_base, self._operand_counts
        specials = [divmod(opcode - opcode_base, self._line_range) for opcode in range(256)]
        address_steps = [steps * self._step for steps, _ in specials]
        line_steps = [self._line_base + steps for _, steps in specials]
        wanted = [*addresses, _NO_ADDRESS]
        found: dict[int, tuple[int, int]] = {}
        address, file, line = 0, 1, 1
        row_file = row_line = 0  # The last row, which holds until a row with a higher address.
        upcoming = -1  # The lowest address sought at or after the last row; -1 before a sequence's first.
        next_check = 0
        while position < end:
            opcode = data[position]
            position += 1
            if opcode >= opcode_base:  # A special opcode (section 6.2.5.1).
                address += address_steps[opcode]
                line += line_steps[opcode]
            elif opcode == _SET_COLUMN and data[position] < 0x80:
                position += 1
                continue
            elif opcode == _CONST_ADD_PC:
                address += address_steps[255]
                continue
            elif opcode > _SET_COLUMN and not operand_counts[opcode]:
                continue
            elif opcode != _COPY:
                if position > next_check:
                    self._unit.dwarf.deadline.check()
                    next_check = position + _BYTES_BETWEEN_CHECKS
                cursor.position = position
                operation = b""
                if opcode == _ADVANCE_LINE:
                    line += cursor.sleb()
                elif opcode == _SET_FILE:
                    file = cursor.uleb()
                elif opcode == _ADVANCE_PC:
                    address += cursor.uleb() * self._step
                elif opcode == _FIXED_ADVANCE_PC:
                    address += cursor.unsigned(2)
                elif opcode == _EXTENDED:
                    operation = cursor.take(cursor.uleb())
                    if operation.startswith(_SET_ADDRESS):
                        address = int.from_bytes(operation[1:9], "little")
                else:
                    for _ in range(operand_counts[opcode]):
                        cursor.uleb()
                position = cursor.position
                if operation != _END_SEQUENCE:
                    continue
            if address > upcoming:
                after = bisect_left(addresses, address)
                if upcoming >= 0:
                    for passed in addresses[bisect_left(addresses, upcoming) : after]:
                        found.setdefault(passed, (row_file, row_line))
                    if len(found) == len(addresses):
                        break
                upcoming = _NO_ADDRESS if is_discarded(address) else wanted[after]
            row_file, row_line = file, line
            if opcode == _EXTENDED:
                address, file, line, upcoming = 0, 1, 1, -1
        return found


def _entries(cursor: Cursor, encoding: Encoding) -> list[dict[int, Value]]:
    """DWARF 5's directories or file_names, with the DW_LNCT_* formats before them (section 6.2.4.1)."""
    layout = [(cursor.uleb(), cursor.uleb()) for _ in range(cursor.byte())]
    count = cursor.uleb()
    if count * max(1, len(layout)) > len(cursor.data):
        raise CorruptError("a line table's header is damaged")
    return [{name: encoding.read(cursor, form) for name, form in layout} for _ in range(count)]


def _old_entries(cursor: Cursor, numbers: int) -> list[dict[int, Value]]:
    """include_directories or file_names before DWARF 5: a name, then ULEB128s, the first its directory."""
    entries = []
    while (position := cursor.position) and cursor.string():
        folder, *_ = [cursor.uleb() for _ in range(numbers)] or [0]
        entries.append({_LNCT_PATH: (STRING, position), _LNCT_DIRECTORY_INDEX: (0, folder)})
    return entries
