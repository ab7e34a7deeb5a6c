"""Where the bad pointer came from: a load shortly before the fault, which the registers bear out."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from crashguard.collect.fault.stack import raw_frames
from crashguard.facts import Facts
from crashguard.target.memory import ProcessMemory
from crashguard.target.process import Target

MAX_FRAMES = 3  # A leaf such as strlen leaves its caller's registers as they were.
MAX_OFFSET = 4096  # Of a field.

_CODE_BYTES = 96
_X86 = ("rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", *(f"r{n}" for n in range(8, 16)))

Load = tuple[str, str, int]  # The register that is set, the base register, and the displacement.


def bad_pointers(facts: Facts) -> set[int]:
    """The values that the faulting access may have gone through."""
    values, address = facts.registers.values(), facts.fault_address
    if facts.signal_code == "SI_KERNEL":  # #GP: x86-64 gives no address for one that is not canonical.
        return {value for value in values if 0 < value >> 47 < 0x1FFFF}
    return set() if address is None else {v for v in (*values, address) if 0 <= address - v < MAX_OFFSET}


def sources(facts: Facts, target: Target, memory: ProcessMemory) -> Iterator[int]:
    """The structures that a bad pointer was read from. The code is searched, so each match is checked."""
    registers, bad = facts.registers, bad_pointers(facts)
    decode = {"x86_64": x86_loads, "aarch64": aarch64_loads}.get(facts.architecture or "")
    for depth, frame in enumerate(raw_frames(target)[:MAX_FRAMES] if decode and bad else ()):
        start = max(frame.address - _CODE_BYTES, frame.function)
        end = frame.address - bool(depth)  # A caller's last instruction is the call that is under way.
        for loaded, base, offset in decode(memory.read_up_to(start, max(end - start, 0))) if decode else ():
            if loaded != base and registers.get(loaded) in bad and base in registers:
                field = registers[base] + offset
                if memory.words_between(field, field + memory.word) == (registers[loaded],):
                    yield registers[base]


def x86_loads(code: bytes) -> Iterator[Load]:
    """`mov r64, [base + disp]` (REX.W 8B /r), latest first, back to a call, which may have freed the base."""
    for at in reversed(range(len(code) - 2)):
        if code[at] == 0xE8 and code[at + 4 : at + 5] in (b"\0", b"\xff"):
            return
        if code[at] & 0xFA != 0x48 or code[at + 1] != 0x8B:
            continue
        mode, register, base = code[at + 2] >> 6, code[at + 2] >> 3 & 7, code[at + 2] & 7
        has_sib = base == 4
        if mode == 3 or (mode, base) == (0, 5) or (has_sib and code[at + 3 : at + 4] != b"\x24"):
            continue
        offset = int.from_bytes(code[at + 3 + has_sib :][: (0, 1, 4)[mode]], "little", signed=True)
        yield _X86[register | code[at] << 1 & 8], _X86[base | code[at] << 3 & 8], offset


def aarch64_loads(code: bytes) -> Iterator[Load]:
    """LDR (immediate, unsigned offset), latest first, back to a BL."""
    for [word] in reversed(list(struct.iter_unpack("<I", code[: len(code) & ~3]))):
        if word >> 26 == 0b100101:
            return
        if word & 0xFFC00000 == 0xF9400000:
            yield f"x{word & 31}", f"x{word >> 5 & 31}", (word >> 10 & 0xFFF) * 8
