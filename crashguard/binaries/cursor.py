"""Bounded reads of little-endian data, and of LEB128 (DWARF 5, section 7.6)."""

from __future__ import annotations

from crashguard.binaries.source import CorruptError

_MAX_LEB128_BITS = 140  # DW_FORM_sdata may hold a 128-bit constant.
_CUT_OFF = "an entry runs past the end of its table"


class Cursor:
    __slots__ = ("data", "position")

    def __init__(self, data: bytes, position: int = 0) -> None:
        self.data = data
        self.position = position

    def at_end(self) -> bool:
        return self.position >= len(self.data)

    def take(self, size: int) -> bytes:
        start = self.position
        self.position = end = start + size
        if size < 0 or end > len(self.data):
            raise CorruptError(_CUT_OFF)
        return self.data[start:end]

    def byte(self) -> int:
        try:
            value = self.data[self.position]
        except IndexError:
            raise CorruptError(_CUT_OFF) from None
        self.position += 1
        return value

    def unsigned(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def uleb(self) -> int:
        byte = self.byte()
        value, shift = byte & 0x7F, 7
        while byte & 0x80:
            if shift > _MAX_LEB128_BITS:
                raise CorruptError("a number has no end")
            byte = self.byte()
            value |= (byte & 0x7F) << shift
            shift += 7
        return value

    def sleb(self) -> int:
        start = self.position
        value = self.uleb()
        bits = 7 * (self.position - start)
        return value - (1 << bits) if value >> (bits - 1) else value

    def string(self) -> str:
        end = self.data.find(b"\0", self.position) if not self.at_end() else -1
        if end < 0:
            raise CorruptError(_CUT_OFF)
        return self.take(end + 1 - self.position)[:-1].decode(errors="backslashreplace")
