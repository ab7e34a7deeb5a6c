"""A typed value in a stopped process, and the ways from it to others."""

from __future__ import annotations

import struct

from crashguard.symbols.dwarf.expressions import NOT_RECOVERED, Machine, NoValueError, Piece, pieces_of
from crashguard.symbols.dwarf.locations import AT_LOCATION, expression_at
from crashguard.symbols.dwarf.types import AT_CONST_VALUE, FLOATS, Member, Type, constant, type_of
from crashguard.symbols.dwarf.units import Die

MAX_SCALAR_BYTES = 16


class Value:
    """`offset` counts bits from the start of the pieces. Reading may raise NoValueError."""

    def __init__(
        self, type: Type, pieces: list[Piece], machine: Machine, offset: int = 0, bits: int | None = None
    ) -> None:
        self.type, self._pieces, self.machine, self._offset, self._bits = type, pieces, machine, offset, bits

    @classmethod
    def of(cls, variable: Die, address: int, machine: Machine) -> Value:
        """`address` is that of the code, as the DWARF counts."""
        pieces, fixed = [Piece()], variable.having(AT_CONST_VALUE)
        if expression := expression_at(variable.having(AT_LOCATION), AT_LOCATION, address):
            pieces = pieces_of(expression, variable.having(AT_LOCATION).unit, machine)
        elif (number := constant(fixed, AT_CONST_VALUE)) is not None:
            pieces = [Piece(content=(number % (1 << 128)).to_bytes(16, "little"))]
        elif content := fixed.block(AT_CONST_VALUE):
            pieces = [Piece(content=content)]
        return cls(type_of(variable), pieces, machine)

    @property
    def address(self) -> int | None:
        first, *others = self._pieces
        return None if others or first.address is None else first.address + self._offset // 8

    @property
    def is_readable(self) -> bool:
        try:
            return bool(self.content(1))
        except NoValueError:
            return False

    def content(self, size: int) -> bytes:
        content, skipped = b"", self._offset // 8
        for piece in self._pieces:
            if piece.size is not None and skipped >= piece.size:
                skipped -= piece.size
                continue
            count = (
                size - len(content) if piece.size is None else min(size - len(content), piece.size - skipped)
            )
            if piece.address is not None:
                content += self.machine.read(piece.address + skipped, count)
            elif len(piece.content) >= skipped + count:
                content += piece.content[skipped : skipped + count]
            else:
                raise NoValueError(piece.missing)
            if len(content) == size:
                return content
            skipped = 0
        raise NoValueError(Piece().missing)

    def integer(self) -> int:
        bits, shift = self._bits or 8 * (self.type.size or 0), self._offset % 8
        if not 0 < bits <= 8 * MAX_SCALAR_BYTES:
            raise NoValueError(NOT_RECOVERED)
        number = (int.from_bytes(self.content((shift + bits + 7) // 8), "little") >> shift) % (1 << bits)
        return number - (1 << bits) if self.type.is_signed and number >> bits - 1 else number

    def real(self) -> str | None:
        """The shortest text that reads back as the same float. None for one that is wider than a double."""
        if not (layout := FLOATS.get(self.type.size or 0)):
            return None
        content = self.content(struct.calcsize(layout))
        [number] = struct.unpack(layout, content)
        for digits in range(1, 10) if len(content) == 4 and abs(number) < 3.4e38 else ():
            if struct.pack(layout, shorter := float(f"{number:.{digits}g}")) == content:
                return repr(shorter)
        return repr(number)

    def member(self, member: Member) -> Value:
        return Value(member.type, self._pieces, self.machine, self._offset + member.offset, member.bits)

    def named(self, name: str) -> Value | None:
        return next((self.member(each) for each in self.type.members if each.name == name), None)

    def element(self, index: int = 0) -> Value:
        """Of an array, or of what a pointer points at."""
        target = self.type.target
        offset = index * (target.size or 0)
        if self.type.kind == "array":
            return Value(target, self._pieces, self.machine, self._offset + 8 * offset)
        modulus = 1 << 8 * (self.type.size or 0)
        return Value(target, [Piece((self.integer() + offset) % modulus)], self.machine)
