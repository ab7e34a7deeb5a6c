"""Compressed sections, unpacked only as far as they are read."""

from __future__ import annotations

import sys
import zlib
from collections.abc import Callable
from typing import Literal, Protocol

from crashguard.binaries.deadline import Deadline
from crashguard.binaries.source import CorruptError, Source, check_range, read_up_to

MAX_UNPACKED_BYTES = 2 << 30
# Real sections shrink to between a third and a thirtieth. Past this ratio and size, it is a bomb.
MAX_RATIO = 100
ALWAYS_ALLOWED_BYTES = 16 << 20

_INPUT_BYTES = 64 << 10
_STEP_BYTES = 256 << 10
_MAX_XZ_MEMORY = 128 << 20

Codec = Literal["zlib", "zstd", "xz"]


class _Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...

    @property
    def needs_input(self) -> bool: ...

    @property
    def unused_data(self) -> bytes: ...

    def decompress(self, data: bytes, max_length: int) -> bytes: ...


class _Zlib:
    """zlib's decompressor with the interface of lzma's and zstd's."""

    def __init__(self) -> None:
        self._stream = zlib.decompressobj()
        self.eof, self.needs_input, self.unused_data = False, True, b""

    def decompress(self, data: bytes, max_length: int) -> bytes:
        output = self._stream.decompress(self._stream.unconsumed_tail + data, max_length)
        self.eof, self.needs_input = self._stream.eof, len(output) < max_length
        return output


def _codec(name: Codec) -> tuple[Callable[[], _Decompressor], type[Exception]]:
    if name == "zlib":
        return _Zlib, zlib.error
    try:
        if name == "zstd":
            if sys.version_info >= (3, 14):
                from compression import zstd
            else:
                from backports import zstd
            return zstd.ZstdDecompressor, zstd.ZstdError
        import lzma
    except ImportError:
        raise CorruptError(f"this Python cannot unpack its {name} sections") from None
    return lambda: lzma.LZMADecompressor(memlimit=_MAX_XZ_MEMORY), lzma.LZMAError


class Unpacked:
    """`size` is the Chdr's ch_size. Where there is no Chdr, the section is unpacked at once."""

    def __init__(self, packed: Source, codec: Codec, size: int | None, deadline: Deadline) -> None:
        limit = min(MAX_UNPACKED_BYTES, max(ALWAYS_ALLOWED_BYTES, MAX_RATIO * packed.size))
        self._packed = packed
        self._consumed = 0
        self._new_stream, self._error = _codec(codec)
        self._stream = self._new_stream()
        self._deadline = deadline
        self._content = bytearray()
        if size is None:
            self._unpack(limit + 1)
        self.size = len(self._content) if size is None else size
        if self.size > limit:
            raise CorruptError(f"a section of {packed.size:,} bytes would unpack to over {limit >> 20} MB")

    def read(self, offset: int, size: int) -> bytes:
        check_range(self, offset, size)
        self._unpack(offset + size)
        if len(self._content) < offset + size:
            raise CorruptError("a compressed section is cut off")
        return bytes(memoryview(self._content)[offset : offset + size])

    def _unpack(self, end: int) -> None:
        while len(self._content) < end:
            self._deadline.check()
            data = b""
            if self._stream.eof:  # lld compresses a section as many zstd frames.
                self._consumed -= len(self._stream.unused_data)
                self._stream = self._new_stream()
            if self._stream.needs_input:
                data = read_up_to(self._packed, self._consumed, _INPUT_BYTES)
                if not data:
                    return
                self._consumed += len(data)
            try:
                self._content += self._stream.decompress(data, _STEP_BYTES)
            except self._error as error:
                raise CorruptError(f"a compressed section is damaged ({error})") from None
