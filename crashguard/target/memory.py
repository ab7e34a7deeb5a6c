"""A process's memory, which is little-endian on every CPU that we support."""

import os
import struct

WORD = struct.calcsize("P")  # Of this process.


class UnreadableError(Exception):
    """The memory is not mapped, or does not hold what was expected."""


class ProcessMemory:
    """Reads an open /proc/PID/mem. Memory that lies elsewhere needs only another `read_up_to`."""

    def __init__(self, descriptor: int, word: int = WORD) -> None:
        self._descriptor, self.word = descriptor, word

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

    def integer(self, address: int, size: int | None = None, signed: bool = False) -> int:
        return int.from_bytes(self.read(address, size or self.word), "little", signed=signed)

    def words(self, address: int, count: int) -> tuple[int, ...]:
        return self._as_words(self.read(address, count * self.word))

    def words_between(self, start: int, end: int, limit: int = 4096) -> tuple[int, ...]:
        """As many as can be read, in at most `limit` bytes."""
        return self._as_words(self.read_up_to(start, min(max(end - start, 0), limit)))

    def _as_words(self, content: bytes) -> tuple[int, ...]:
        return struct.unpack_from(f"<{len(content) // self.word}{'Q' if self.word == 8 else 'I'}", content)

    def c_string(self, address: int, limit: int = 256) -> str:
        text, terminator, _ = self.read_up_to(address, limit).partition(b"\0")
        if not terminator:
            raise UnreadableError(f"a string at {address:#x}")
        return text.decode(errors="backslashreplace")
