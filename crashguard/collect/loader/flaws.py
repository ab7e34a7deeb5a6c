"""Say why a file is not a library that this machine can load."""

from __future__ import annotations

import os
import re
from functools import cache

from crashguard.binaries.elf import ET_CORE, ET_EXEC, ET_REL, HEADER_BYTES, MAGIC, ElfFile, architecture
from crashguard.binaries.elf.dynamic import DF_1_PIE, DT_FLAGS_1, Image
from crashguard.binaries.source import CorruptError, FileSource, file_start
from crashguard.facts.loader import Flaw, FlawKind

_MACHINES = {  # By e_machine.
    **{3: "x86", 8: "MIPS", 20: "PowerPC", 21: "PowerPC64", 22: "IBM Z", 40: "ARM", 62: "x86-64"},
    **{183: "AArch64", 190: "CUDA", 243: "RISC-V", 258: "LoongArch"},
}
_FILE_TYPES = {ET_REL: "an object file that was never linked", ET_EXEC: "a program", ET_CORE: "a core file"}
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
    try:
        file = FileSource(path)
    except OSError:
        return Flaw(path, "other", "is a folder") if os.path.isdir(path) else None
    start = file_start(path, 1024)
    found = _elf_flaw(path, start, file) if start.startswith(MAGIC) else _content_flaw(start)
    return Flaw(path, *found) if found else None


def is_passed_over(path: str) -> bool:
    """Whether glibc's search goes on past it, as open_verify in elf/dl-load.c does for another CPU."""
    start = file_start(path, HEADER_BYTES)
    is_elf = len(start) == HEADER_BYTES and start.startswith(MAGIC)
    return is_elf and architecture(start) != _own_architecture()


def _content_flaw(start: bytes) -> tuple[FlawKind, str]:
    if not start:
        return "cut", "is empty"
    known = ((kind, text) for pattern, kind, text in _OTHER_CONTENT if re.match(pattern, start))
    return next(known, ("other", "is not an ELF file"))


def _elf_flaw(path: str, start: bytes, file: FileSource) -> tuple[FlawKind, str] | None:
    cut = f"is cut off after {file.size:,} bytes"
    if len(start) < HEADER_BYTES:
        return "cut", cut
    theirs, ours = architecture(start), _own_architecture()
    if theirs != ours:
        return "cpu", f"is built for {_cpu_name(*theirs)}, and this Python for {_cpu_name(*ours)}"
    try:
        elf = ElfFile(file)
        if elf.kind in _FILE_TYPES:
            return "other", f"is {_FILE_TYPES[elf.kind]}, not a shared library"
        needed = max((segment.offset + segment.file_size for segment in elf.loadable), default=0)
    except CorruptError:
        return "cut", cut
    if needed > file.size:
        return "cut", f"{cut}, and its segments need {needed:,}"
    image = Image.of_file(path)
    if image and image.tags.get(DT_FLAGS_1, 0) & DF_1_PIE:
        return "other", "is a program, not a shared library"
    if image and (libc := _c_library_of(image)) and own_c_library() not in (None, libc):
        return "libc", f"is built for the {libc} C library, and this Python for {own_c_library()}"
    return None


def _cpu_name(machine: int, bits: int, is_big_endian: bool) -> str:
    name = _MACHINES.get(machine, f"ELF machine {machine}")
    return f"{name} ({bits}-bit{', big-endian' if is_big_endian else ''})"


@cache
def _own_architecture() -> tuple[int, int, bool]:
    # The reporter is the same interpreter as the process that it describes.
    return architecture(file_start("/proc/self/exe", HEADER_BYTES))


def _c_library_of(image: Image) -> str | None:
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
    return _c_library_of(image) if image else None
