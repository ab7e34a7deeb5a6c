"""Read the stopped process's memory through the /proc/PID/mem that it opened for us."""

from __future__ import annotations

import os
import struct

WORD = struct.calcsize("P")


class UnreadableError(Exception):
    """The memory is not mapped, or does not hold what was expected."""


class ProcessMemory:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def read(self, address: int, size: int) -> bytes:
        content = self.read_up_to(address, size)
        if len(content) != size:
            raise UnreadableError(f"{size} bytes at {address:#x}")
        return content

    def read_up_to(self, address: int, size: int) -> bytes:
        """The bytes up to the first page that cannot be read."""
        try:
            return os.pread(self._descriptor, size, address)
        except (OSError, OverflowError):
            return b""

    def integer(self, address: int, size: int = WORD, signed: bool = False) -> int:
        return int.from_bytes(self.read(address, size), "little", signed=signed)

    def words(self, address: int, count: int) -> tuple[int, ...]:
        return struct.unpack(f"{count}P", self.read(address, count * WORD))

    def c_string(self, address: int, limit: int = 256) -> str:
        text, terminator, _ = self.read_up_to(address, limit).partition(b"\0")
        if not terminator:
            raise UnreadableError(f"a string at {address:#x}")
        return text.decode(errors="backslashreplace")
