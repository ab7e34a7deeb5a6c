"""A core file that is compressed, as systemd-coredump stores it."""

from __future__ import annotations

import errno
import os
import shlex
import sys
from collections.abc import Callable
from typing import Any

from crashguard.binaries.elf import MAGIC
from crashguard.binaries.source import FileSource, read_up_to
from crashguard.report.errors import InputError

MAX_UNPACKED_BYTES = 1 << 40

_CHUNK = 1 << 20
_TOOLS = {b"\x28\xb5\x2f\xfd": "zstd", b"\xfd7zX": "xz", b"\x04\x22\x4d\x18": "lz4", b"\x1f\x8b\x08": "gzip"}


def open_core(path: str) -> FileSource:
    """A packed one is unpacked into a sparse temporary file with no name."""
    source = FileSource(path)
    start = read_up_to(source, 0, 4)
    if not (tool := next((name for magic, name in _TOOLS.items() if start.startswith(magic)), None)):
        return source
    import tempfile

    try:
        opener = _opener(tool)
    except ImportError:
        extra = ", or: pip install 'crashguard[lz4]'" if tool == "lz4" else ""
        advice = f"Run: {tool} -dk {shlex.quote(path)}{extra}"
        raise InputError(f"{path} is packed with {tool}, which this Python cannot unpack. {advice}") from None
    with tempfile.TemporaryFile() as unpacked, opener(path) as stream:
        try:
            _unpack(stream, unpacked.fileno(), path)
        except OSError as error:
            folder = tempfile.gettempdir()
            raise InputError(f"{path} cannot be unpacked in {folder}: {error.strerror}. Set TMPDIR") from None
        return FileSource(f"/proc/self/fd/{unpacked.fileno()}")


def _opener(tool: str) -> Callable[[str], Any]:
    if tool == "zstd":
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd
        return zstd.open
    from importlib import import_module

    opener: Callable[[str], Any] = import_module({"xz": "lzma", "lz4": "lz4.frame"}.get(tool, tool)).open
    return opener


def _unpack(stream: Any, descriptor: int, path: str) -> None:
    """Up to the end, or to where the stream is cut or damaged: the core is then one that was cut short."""
    size = 0
    while True:
        try:
            chunk = stream.read1(_CHUNK)
        except Exception as error:  # Each library has errors of its own.
            if not size:
                raise InputError(f"{path} cannot be unpacked: {error}") from None
            break
        if not chunk:
            break
        is_other = not size and not chunk.startswith(MAGIC[: len(chunk)])
        if chunk.count(0) < len(chunk) and os.pwrite(descriptor, chunk, size) < len(chunk):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        size += len(chunk)
        if is_other:
            break
        if size > MAX_UNPACKED_BYTES:
            raise InputError(f"{path} unpacks to over {MAX_UNPACKED_BYTES >> 40} TB")
    os.ftruncate(descriptor, size)
