"""The little that rules decode of an instruction: the CPU feature that it needs, or its one operand.

See the Intel SDM, volume 2, chapter 2 (REX, ModR/M, VEX, EVEX) and appendix A (opcode maps), and the
Arm ARM, chapter C4 (A64 encodings).
"""

from __future__ import annotations

import re

TRAP = "trap"  # Compilers put it where the program must not go on.

_X86_REGISTERS = ("rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", *(f"r{n}" for n in range(8, 16)))
_PREFIXES = rb"[\x26\x2e\x36\x3e\x64-\x67\xf0\xf2\xf3]*[\x40-\x4f]?"
# The first that matches holds. Each is matched at the start of the instruction.
_X86_PLAIN = (
    (_PREFIXES + rb"\x0f[\x0b\xb9\xff]", TRAP),
    (rb"\x8f[\x08-\x0a\x28-\x2a\x48-\x4a\x68-\x6a\x88-\x8a\xa8-\xaa\xc8-\xca\xe8-\xea]", "xop"),
    (rb"\x0f[\x0e\x0f]", "3dnow"),
    (rb"[\x66\xf2][\x40-\x4f]?\x0f[\x78\x79]|[\xf2\xf3][\x40-\x4f]?\x0f\x2b", "sse4a"),
    (rb"\xc7\xf8|\x0f\x01[\xd5\xd6]", "rtm"),
    (rb"\x0f\x01\xe8", "serialize"),
    (rb"[\x66\xf2\xf3][\x40-\x4f]?\x0f\xae[\xf0-\xf7]", "waitpkg"),
    (_PREFIXES + rb"\x0f\xb8", "popcnt"),
    (_PREFIXES + rb"\x0f\xc7[\xf0-\xf7]", "rdrand"),
    (_PREFIXES + rb"\x0f(?:\x38[\x00-\x0b\x1c-\x1e]|\x3a\x0f)", "ssse3"),
    (_PREFIXES + rb"\x0f(?:\x38\x37|\x3a[\x60-\x63])|\x66?\xf2\x66?[\x40-\x4f]?\x0f\x38[\xf0\xf1]", "sse4_2"),
    (_PREFIXES + rb"\x0f(?:\x38[\x10-\x41]|\x3a[\x08-\x42])", "sse4_1"),
    (_PREFIXES + rb"\x0f\x3a\x44", "pclmulqdq"),
    (_PREFIXES + rb"\x0f(?:\x38[\xc8-\xcd]|\x3a\xcc)", "sha_ni"),
    (_PREFIXES + rb"\x0f(?:\x38[\xdb-\xdf]|\x3a\xdf)", "aes"),
    (_PREFIXES + rb"\x0f\x38[\xf0\xf1]", "movbe"),
    (_PREFIXES + rb"\x0f\x38\xf6", "adx"),
)
# By opcode map, a pattern for the opcode.
_VEX = (
    (1, rb"[\x41-\x4b\x90-\x99]", "avx512f"),
    (2, rb"[\x48-\x4b\x5c\x5e\x6c]", "amx_tile"),
    (2, rb"[\x50-\x53]", "avx_vnni"),
    (2, rb"[\x96-\xaf\xb6-\xbf]", "fma"),
    (2, rb"[\xf2\xf3]", "bmi1"),
    (2, rb"[\xf5-\xf7]", "bmi2"),
    (2, rb"\x13", "f16c"),
    (2, rb"[\x16\x36\x45-\x47\x58-\x5a\x78\x79\x8c\x8e\x90-\x93]", "avx2"),
    (3, rb"\xf0", "bmi2"),
    (3, rb"\x1d", "f16c"),
    (3, rb"[\x00-\x02\x38\x39\x46]", "avx2"),
    (3, rb"[\x5c-\x5f\x68-\x6f\x78-\x7f]", "fma4"),
)
_WIDE_INTEGER = (  # AVX2 where they work on 256 bits.
    (1, rb"[\x60-\x6d\x70-\x76\xd1-\xe5\xe8-\xef\xf1-\xfe]"),
    (2, rb"[\x00-\x0b\x1c-\x2b\x30-\x40]"),
    (3, rb"[\x0e\x0f\x42\x4c]"),
)
# A mask, and the bits under it.
_AARCH64 = (
    (0xFFFF0000, 0x00000000, TRAP),
    (0xFFE0001F, 0xD4200000, TRAP),
    (0x9E000000, 0x80000000, "sme"),
    (0x1E000000, 0x04000000, "sve"),
    (0x3FFFFC00, 0x38BFC000, "lrcpc"),
    (0x3F200C00, 0x38200000, "atomics"),
    (0x3FA07C00, 0x08A07C00, "atomics"),
    (0x9FE0FC00, 0x0E809400, "asimddp"),
    (0x9FC0F400, 0x0F80E000, "asimddp"),
    (0xDFE0F400, 0x4E80A400, "i8mm"),
    (0xBFE0EC00, 0x2E40EC00, "bf16"),
    (0xFFFFCC00, 0x4E284800, "aes"),
    (0x7FE0E000, 0x1AC04000, "crc32"),
)


def feature_needed(architecture: str | None, code: bytes) -> str | None:
    """The feature as /proc/cpuinfo names it, TRAP, or None for an instruction that is not known here."""
    if architecture == "x86_64":
        return _x86(code)
    if architecture == "aarch64" and len(code) >= 4:
        word = int.from_bytes(code[:4], "little")
        return next((name for mask, bits, name in _AARCH64 if word & mask == bits), None)
    if (architecture or "").startswith("arm") and code.startswith((b"\xff\xde", b"\xf0\x00\xf0\xe7")):
        return TRAP
    return None


def x86_operand(
    code: bytes, opcode: int, extensions: tuple[int, ...], registers: dict[str, int]
) -> int | None:
    """The signed value of the register on which this one-operand instruction works, if it is that one."""
    rex = code[0] if code and code[0] >> 4 == 4 else 0
    first, modrm = code[bool(rex) :].ljust(2, b"\0")[:2]
    value = registers.get(_X86_REGISTERS[modrm & 7 | (rex & 1) << 3])
    if first != opcode or modrm >> 6 != 3 or modrm >> 3 & 7 not in extensions or value is None:
        return None
    width = 8 if rex & 8 or opcode == 0xFF else 4
    return int.from_bytes(value.to_bytes(8, "little")[:width], "little", signed=True)


def _x86(code: bytes) -> str | None:
    if len(code) >= 5 and code[0] == 0x62:
        return _evex(code[1] & 7, code[2] & 3, code[4])
    if len(code) >= 3 and code[0] == 0xC5:
        return _vex(1, code[1], code[2:3])
    if len(code) >= 4 and code[0] == 0xC4:
        return _vex(code[1] & 31, code[2], code[3:4])
    return next((name for pattern, name in _X86_PLAIN if re.match(pattern, code)), None)


def _vex(table: int, flags: int, opcode: bytes) -> str | None:
    for each, pattern, name in _VEX:
        if each == table and re.match(pattern, opcode):
            return name
    is_wide_integer = flags & 4 and any(each == table and re.match(p, opcode) for each, p in _WIDE_INTEGER)
    return "avx2" if is_wide_integer else "avx" if table in (1, 2, 3) else None


def _evex(table: int, prefix: int, opcode: int) -> str | None:
    if table == 2 and prefix == 1 and 0x50 <= opcode <= 0x53:
        return "avx512_vnni"
    if table == 2 and prefix >= 2 and opcode in (0x52, 0x72):
        return "avx512_4vnniw" if (prefix, opcode) == (3, 0x52) else "avx512_bf16"
    if table == 2 and prefix == 3 and opcode in (0x9A, 0x9B, 0xAA, 0xAB):
        return "avx512_4fmaps"
    if table == 2 and prefix == 1 and opcode in (0xC8, 0xCA, 0xCB, 0xCC, 0xCD):
        return "avx512er"
    return {1: "avx512f", 2: "avx512f", 3: "avx512f", 4: "apx_f", 5: "avx512_fp16", 6: "avx512_fp16"}.get(
        table
    )
