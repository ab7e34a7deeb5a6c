"""Say why a file is not a library that this machine can load."""

from __future__ import annotations

import os
import re
from functools import cache

from crashguard.binaries.image import DT_FLAGS_1, PT_LOAD, Image, segments_of
from crashguard.binaries.source import CorruptError, FileSource, file_start
from crashguard.facts.loader import Flaw, FlawKind

_HEADER_BYTES = 64
_DF_1_PIE = 0x08000000
_MACHINES = {
    **{3: "x86", 8: "MIPS", 20: "PowerPC", 21: "PowerPC64", 22: "IBM Z", 40: "ARM", 62: "x86-64"},
    **{183: "AArch64", 190: "CUDA", 243: "RISC-V", 258: "LoongArch"},
}
_FILE_TYPES = {1: "is an object file that was never linked", 2: "is a program", 4: "is a core file"}
_OTHER_CONTENT: tuple[tuple[bytes, FlawKind, str], ...] = (
    (rb"version https://git-lfs", "lfs", "is a Git LFS pointer, not the library that it stands for"),
    (rb"[\xce\xcf]\xfa\xed\xfe|\xca\xfe\xba\xbe", "system", "is a macOS library (Mach-O)"),
    (rb"MZ", "system", "is a Windows library (PE)"),
    (rb"\0asm", "system", "is a WebAssembly module"),
    (rb"!<arch>", "other", "is a static archive, not a shared library"),
    (rb"\x1f\x8b|PK\x03\x04|\xfd7zXZ", "other", "is a compressed archive, not a library"),
    (rb"(?i)\s*<(!doctype|html|\?xml)", "cut", "is a web page, as a failed download leaves"),
    (rb"(?s)(\s*/\*.*?\*/)?\s*(INPUT|GROUP|OUTPUT_FORMAT)\b", "script", "is a linker script, not a library"),
    (
        rb"[\w./+-]+\.so[\w.]*\s*\Z",
        "link",
        "holds only a file's name: it is a symbolic link that became text",
    ),
    (rb"\0{64}", "cut", "starts with zeros, as a file does that was never written in full"),
)


def flaw_of(path: str) -> Flaw | None:
    """None if the file looks sound or cannot be read."""
    if os.path.isdir(path):
        return Flaw(path, "other", "is a folder")
    try:
        file = FileSource(path)
    except OSError:
        return None
    start = file_start(path, 1024)
    found = _elf_flaw(path, start, file) if start.startswith(b"\x7fELF") else _content_flaw(start)
    return Flaw(path, *found) if found else None


def is_passed_over(path: str) -> bool:
    """Whether glibc's search goes on past this file, as it does for one of another CPU or word size."""
    start = file_start(path, _HEADER_BYTES)
    return len(start) == _HEADER_BYTES and start.startswith(b"\x7fELF") and _target(start) != _own_target()


def _content_flaw(start: bytes) -> tuple[FlawKind, str]:
    if not start:
        return "cut", "is empty"
    known = ((kind, text) for pattern, kind, text in _OTHER_CONTENT if re.match(pattern, start))
    return next(known, ("other", "is not an ELF file"))


def _elf_flaw(path: str, start: bytes, file: FileSource) -> tuple[FlawKind, str] | None:
    cut = f"is cut off after {file.size:,} bytes"
    if len(start) < _HEADER_BYTES:
        return "cut", cut
    if _target(start) != _own_target():
        return "cpu", f"is built for {_target(start)}, and this Python for {_own_target()}"
    if what := _FILE_TYPES.get(start[16]):
        return "other", f"{what}, not a shared library"
    try:
        loaded = [segment for segment in segments_of(file) if segment.kind == PT_LOAD]
    except CorruptError:
        return "cut", cut
    needed = max((segment.offset + segment.file_size for segment in loaded), default=0)
    if needed > file.size:
        return "cut", f"{cut}, and its segments need {needed:,}"
    image = Image.of_file(path)
    if image and image.tags.get(DT_FLAGS_1, 0) & _DF_1_PIE:
        return "other", "is a program, not a shared library"
    if image and (libc := c_library_of(image)) and own_c_library() not in (None, libc):
        return "libc", f"is built for the {libc} C library, and this Python for {own_c_library()}"
    return None


def _target(header: bytes) -> str:
    machine = int.from_bytes(header[18:20], "big" if header[5] == 2 else "little")
    name = _MACHINES.get(machine, f"ELF machine {machine}")
    return f"{name} ({32 * header[4]}-bit{', big-endian' if header[5] == 2 else ''})"


@cache
def _own_target() -> str:
    # The reporter is the same interpreter as the process that it describes.
    return _target(file_start("/proc/self/exe", _HEADER_BYTES))


def c_library_of(image: Image) -> str | None:
    for name in image.needed:
        if name == "libc.so.6":
            return "glibc"
        if name == "libc.so" and "liblog.so" in image.needed:
            return "Android"
        if name == "libc.so" or name.startswith(("libc.musl-", "ld-musl-")):
            return "musl"
    return None


@cache
def own_c_library() -> str | None:
    image = Image.of_file("/proc/self/exe")
    return c_library_of(image) if image else None
