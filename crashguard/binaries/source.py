"""Bytes that are read a piece at a time, since the pages of a mapped file would count as our memory."""

from __future__ import annotations

import errno
import os
import stat
import struct
from typing import Protocol

MAX_READ_BYTES = 256 << 20

_MAX_LEB128_BITS = 140  # DW_FORM_sdata may hold a 128-bit constant.
_CUT_OFF = "an entry runs past the end of its table"
# A maintainer may symbolize a report on a system that lacks one of these, and pread.
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


class CorruptError(Exception):
    """The input is cut off, malformed, or past one of our limits."""


class Source(Protocol):
    size: int

    def read(self, offset: int, size: int) -> bytes:
        """Exactly `size` bytes, or CorruptError."""


class Memory(Protocol):
    """A process's address space."""

    def read_up_to(self, address: int, size: int) -> bytes: ...


def check_range(source: Source, offset: int, size: int) -> None:
    if offset < 0 or size < 0 or offset + size > source.size:
        raise CorruptError("it is cut off, or an offset in it is wrong")
    if size > MAX_READ_BYTES:
        raise CorruptError(f"one of its tables is over {MAX_READ_BYTES >> 20} MB")


def read_up_to(source: Source, offset: int, size: int) -> bytes:
    return source.read(offset, min(size, source.size - offset))


def unpack(source: Source, layout: str, offset: int) -> tuple[int, ...]:
    return struct.unpack(layout, source.read(offset, struct.calcsize(layout)))


def read_string(source: Source, offset: int, limit: int = 16_384) -> str:
    """A string that ends in a zero byte, cut at `limit` bytes."""
    text, terminator, _ = read_up_to(source, offset, 256).partition(b"\0")
    if not terminator:
        text = read_up_to(source, offset, limit).partition(b"\0")[0]
    return text.decode(errors="backslashreplace")


class FileSource:
    """A regular file. Anything else raises OSError: a FIFO could block, and opening a device can act."""

    _descriptor = -1

    def __init__(self, path: str) -> None:
        try:
            status = os.stat(path)
        except ValueError:  # A path from a damaged file, with a zero byte or a lone surrogate.
            raise OSError(errno.ENOENT, "not a valid path", path) from None
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "not a regular file", path)
        self._descriptor = os.open(path, _OPEN_FLAGS)
        self.status = os.fstat(self._descriptor)
        self.size = self.status.st_size

    def __del__(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)

    def read(self, offset: int, size: int) -> bytes:
        check_range(self, offset, size)
        os.lseek(self._descriptor, offset, os.SEEK_SET)
        content = os.read(self._descriptor, size)
        if len(content) != size:
            raise CorruptError("it was cut off while it was being read")
        return content


class MemorySource:
    """A process's memory from `start` on."""

    def __init__(self, memory: Memory, start: int = 0, size: int = 1 << 64) -> None:
        self._memory = memory
        self._start = start
        self.size = size

    def read(self, offset: int, size: int) -> bytes:
        check_range(self, offset, size)
        content = self._memory.read_up_to(self._start + offset, size)
        if len(content) != size:
            raise CorruptError("its memory cannot be read")
        return content


class Window:
    """A part of another source."""

    def __init__(self, source: Source, start: int, size: int) -> None:
        self._source = source
        self._start = start
        self.size = size

    def read(self, offset: int, size: int) -> bytes:
        check_range(self, offset, size)
        return self._source.read(self._start + offset, size)


def file_start(path: str, limit: int) -> bytes:
    """The first bytes of a regular file; none if it cannot be read."""
    try:
        return read_up_to(FileSource(path), 0, limit)
    except (OSError, CorruptError):
        return b""


class Cursor:
    """Bounded reads of little-endian data, and of LEB128 (DWARF 5, section 7.6)."""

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
