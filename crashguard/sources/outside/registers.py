"""A thread's registers, from the register sets that ptrace(2) and core files share (sys/user.h)."""

from __future__ import annotations

import os
import struct
from typing import NamedTuple

from crashguard.binaries.elf import EM_AARCH64, EM_ARM, EM_X86_64
from crashguard.target.memory import WORD

NT_PRSTATUS, _NT_PRFPREG, _NT_ARM_VFP, NT_ARM_TLS = 1, 2, 0x400, 0x401

_THUMB_STATE = 1 << 5  # In the CPSR.


class Cpu(NamedTuple):
    name: str
    machine: int  # e_machine
    general: list[str]  # NT_PRSTATUS.
    vector_set: int
    vectors: slice
    system_call: list[str]  # As /proc/PID/syscall gives them: six arguments, the stack pointer and the pc.


def _numbered(letter: str, count: int) -> list[str]:
    return [f"{letter}{number}" for number in range(count)]


_X86_64 = "r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi orig_rax rip cs eflags rsp ss fs_base"
_X86_64 += " gs_base ds es fs gs"
_X86_64_CALL = "rdi rsi rdx r10 r8 r9 rsp rip"
CPUS = (
    Cpu("x86_64", EM_X86_64, _X86_64.split(), _NT_PRFPREG, slice(160, 416), _X86_64_CALL.split()),
    Cpu(
        "aarch64",
        EM_AARCH64,
        [*_numbered("x", 31), "sp", "pc", "pstate"],
        _NT_PRFPREG,
        slice(512),
        [*_numbered("x", 6), "sp", "pc"],
    ),
    Cpu(
        "armv7l",
        EM_ARM,
        [*_numbered("r", 13), "sp", "lr", "pc", "cpsr", "orig_r0"],
        _NT_ARM_VFP,
        slice(256),
        [*_numbered("r", 6), "sp", "pc"],
    ),
)
CPU = CPUS[2] if WORD == 4 else CPUS[os.uname().machine == "aarch64"]  # Ours.
GENERAL = struct.Struct(f"{len(CPU.general)}P")


class Registers(NamedTuple):
    values: dict[str, int]
    vectors: bytes = b""
    is_thumb: bool = False
    thread_pointer: int = 0

    @property
    def stack_pointer(self) -> int:
        return self.values.get(CPU.system_call[-2], 0)


def from_sets(sets: dict[int, bytes]) -> Registers:
    """By their NT_* numbers. The general one must be whole."""
    values = dict(zip(CPU.general, GENERAL.unpack_from(sets[NT_PRSTATUS]), strict=True))
    pointer = values.get("fs_base") or int.from_bytes(sets.get(NT_ARM_TLS, b"")[:WORD], "little")
    is_thumb = bool(values.get("cpsr", 0) & _THUMB_STATE)
    return Registers(values, sets.get(CPU.vector_set, b"")[CPU.vectors], is_thumb, pointer)


def from_system_call(words: list[str]) -> Registers:
    """What follows the call's number in /proc/PID/syscall. Outside a call it has only the last two."""
    return Registers(dict(zip(CPU.system_call[::-1], (int(word, 16) for word in words[::-1]), strict=False)))
