"""Which GOT entries (slots) a stretch of machine code uses, directly or through the PLT.

The code is searched, not decoded. A stray match is harmless: only exact slot addresses are looked for.
"""

from __future__ import annotations

import contextlib
import os
import re
import struct
from collections.abc import Callable

from crashguard.binaries.source import CorruptError, Source
from crashguard.report.types import NativeFrame

MAX_CALLS = 512
MAX_CALLEES = 64
MAX_CODE_BYTES = 32 << 10

_BYTES_BEFORE_UNKNOWN_START = 128
_CALLEE_BYTES = 256
_PLT_ENTRY_BYTES = 12  # Enough for the jump of any PLT entry, and too few for that of the next.

Scan = Callable[[bytes, int], tuple[set[int], set[int]]]  # The slots that are read, and the places called.


def code_before(frame: NativeFrame) -> tuple[int, int]:
    """The offsets of the part of the frame's function that lies before its present place."""
    end = int(frame["offset"] or "0", 16)
    start = int(frame.get("function_offset") or hex(end - _BYTES_BEFORE_UNKNOWN_START), 16)
    return max(min(start, end), end - MAX_CODE_BYTES, 0), end


def code_jumping_to(start: int, end: int, code: bytes, address: int) -> list[tuple[int, int]]:
    """GCC moves a path that aborts to a .cold part, on x86. These stretches of `code` reach it by a Jcc."""
    jumps = re.finditer(rb"(?s)\x0f[\x80-\x8f](....)", code) if os.uname().machine == "x86_64" else ()
    places = ((address + each.end(), int.from_bytes(each[1], "little", signed=True)) for each in jumps)
    sources = [
        place for place, distance in places if start <= place + distance < end and not start <= place <= end
    ]
    return [(max(place - _BYTES_BEFORE_UNKNOWN_START, address), place) for place in sources[:MAX_CALLEES]]


def slots_near(source: Source, start: int, end: int) -> set[int]:
    """Those of the code, and of the first part of each function that it calls."""
    slots = slots_used(source, start, end)
    scan = _SCANS.get(os.uname().machine)
    for callee in sorted(scan(source.read(start, end - start), start)[1])[:MAX_CALLEES] if scan else ():
        with contextlib.suppress(CorruptError):
            # A PLT entry's neighbours are those of other functions, so follow it no further.
            if not _is_plt_entry(source.read(callee, _PLT_ENTRY_BYTES)):
                slots |= slots_used(source, callee, callee + _CALLEE_BYTES)
    return slots


def _is_plt_entry(code: bytes) -> bool:
    """[endbr64] [bnd] jmp [rip+d] on x86-64, and adrp x16 on AArch64."""
    is_adrp_x16 = code[0] & 31 == 16 and code[3] & 0x9F == 0x90
    return is_adrp_x16 or bool(re.match(rb"(\xf3\x0f\x1e\xfa)?\xf2?\xff\x25", code))


def slots_used(source: Source, start: int, end: int) -> set[int]:
    scan = _SCANS.get(os.uname().machine)
    if scan is None:
        return set()
    slots, callees = scan(source.read(start, end - start), start)
    for callee in sorted(callees)[:MAX_CALLS]:
        with contextlib.suppress(CorruptError):
            slots |= scan(source.read(callee, _PLT_ENTRY_BYTES), callee)[0]
    return slots


def _scan_x86_64(code: bytes, address: int) -> tuple[set[int], set[int]]:
    def targets(opcode: bytes) -> set[int]:
        found = re.finditer(b"(?s)(?=" + opcode + b"(....))", code)
        return {address + match.end(1) + int.from_bytes(match[1], "little", signed=True) for match in found}

    # mov reg, [rip+d]; call or jmp [rip+d].
    slots = targets(rb"(?:[\x48\x4c]\x8b[\x05\x0d\x15\x1d\x25\x2d\x35\x3d]|\xff[\x15\x25])")
    return slots, targets(rb"[\xe8\xe9]")  # call or jmp rel32.


def _scan_aarch64(code: bytes, address: int) -> tuple[set[int], set[int]]:
    def signed(value: int, bits: int) -> int:
        return value - (value >> (bits - 1) << bits)

    pages: dict[int, int] = {}
    slots, callees = set(), set()
    for index, [word] in enumerate(struct.iter_unpack("<I", code[: len(code) & ~3])):
        here = address + 4 * index
        if word & 0x9F000000 == 0x90000000:  # adrp
            pages[word & 31] = (here & ~0xFFF) + (signed((word >> 3 & 0x1FFFFC) | (word >> 29 & 3), 21) << 12)
        elif word & 0xFFC00000 == 0xF9400000 and word >> 5 & 31 in pages:  # ldr x, [page, offset]
            slots.add(pages[word >> 5 & 31] + (word >> 10 & 0xFFF) * 8)
        elif word & 0x7C000000 == 0x14000000:  # b, bl
            callees.add(here + 4 * signed(word & 0x3FFFFFF, 26))
    return slots, callees


_SCANS: dict[str, Scan] = {"x86_64": _scan_x86_64, "aarch64": _scan_aarch64}
