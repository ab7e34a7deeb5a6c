"""The C half's unwinder and its list of libraries, over another process's memory (csrc/outside)."""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from crashguard.binaries.elf import PT_DYNAMIC, ElfFile
from crashguard.binaries.elf.dynamic import DT_DEBUG, MAX_DYNAMIC_BYTES, dynamic_entries
from crashguard.binaries.source import CorruptError, MemorySource
from crashguard.facts.memory import MemoryMap
from crashguard.report.errors import InputError
from crashguard.sources.outside.registers import Registers
from crashguard.target.memory import ProcessMemory, UnreadableError
from crashguard.target.process import SignalInfo

PAGE = 4096
AT_PHDR, AT_PHNUM, AT_ENTRY, AT_EXECFN, AT_SYSINFO_EHDR = 3, 5, 9, 31, 33  # getauxval(3).

_reader: list[Callable[[int, Any], int]] = []  # The C has one state, so the newest Unwinder has it.


class _Native(NamedTuple):
    ffi: Any
    lib: Any


@cache
def native() -> _Native:
    try:
        from crashguard._crashguard_outside import ffi, lib
    except ImportError as error:
        raise InputError(
            f"this needs the C half, for CPython on Linux, which does not load: {error}"
        ) from None
    ffi.def_extern("cg_supply_page", 0)(lambda address, page: _reader[0](address, page))
    return _Native(ffi, lib)


def parse_auxiliary_vector(content: bytes) -> dict[int, int]:
    return dict(dynamic_entries(content, struct.calcsize("P")))  # It has the same form.


class Unwinder:
    """Each method that gives bytes gives entries of a raw record."""

    def __init__(self, memory: ProcessMemory, maps: MemoryMap, auxiliary: dict[int, int]) -> None:
        self._memory, self._maps = memory, maps
        self._ffi, self._lib = native()
        _reader[:] = [self._supply_page]
        headers, count = auxiliary.get(AT_PHDR, 0), auxiliary.get(AT_PHNUM, 0) & 0xFFFF
        link_map = self._first_link_map(headers)
        self._lib.cg_outside_begin(
            self._lib.cg_supply_page, link_map, headers, count, auxiliary.get(AT_ENTRY, 0)
        )
        self._add_unlisted()

    def _supply_page(self, address: int, page: Any) -> int:
        region = self._maps.containing(address)
        if region and region.permissions.startswith("--"):  # /proc/PID/mem would read a guard page too.
            return int(self._lib.CG_PAGE_UNMAPPED)
        if len(content := self._memory.read_up_to(address, PAGE)) == PAGE:
            self._ffi.memmove(page, content, PAGE)
            return int(self._lib.CG_PAGE_READ)
        return int(self._lib.CG_PAGE_MISSING if self._memory.lacks(address) else self._lib.CG_PAGE_UNMAPPED)

    def _first_link_map(self, headers: int) -> int:
        """r_debug.r_map, by the executable's DT_DEBUG."""
        memory, home = self._memory, self._maps.containing(headers)
        start = next((region.start for region in self._maps if home and region.path == home.path), 0)
        with contextlib.suppress(CorruptError, UnreadableError):
            elf = ElfFile(MemorySource(memory, start))
            if dynamic := elf.segment(PT_DYNAMIC):
                address = start - elf.header_address + dynamic.address
                content = memory.read_up_to(address, min(dynamic.size, MAX_DYNAMIC_BYTES))
                tags = dict(dynamic_entries(content, memory.word))
                return memory.integer(tags.get(DT_DEBUG, 0) + memory.word)
        return 0

    def _add_unlisted(self) -> None:
        """Those of a static executable, of `dlmopen`, or beyond a break in the loader's list."""
        header = 0
        for region in self._maps:
            if region.path and not region.file_offset:
                header = region.start
            if region.path and "x" in region.permissions:
                self._lib.cg_outside_add_module(header, region.start, region.end)

    def _bytes(self, entries: Any) -> bytes:
        return bytes(self._ffi.buffer(entries.start, entries.size))

    def _thread(self, registers: Registers) -> Any:
        thread = self._ffi.new("struct cg_outside_thread *")
        for number, name in enumerate(register_names()):
            if name in registers.values:
                thread.values[number] = registers.values[name]
                thread.known |= 1 << number
        thread.is_thumb, thread.has_vectors = registers.is_thumb, bool(registers.vectors)
        self._ffi.memmove(thread.vectors, registers.vectors, min(len(registers.vectors), len(thread.vectors)))
        return thread

    def locate_musl(self, address_of: Callable[[str], int]) -> None:
        self._lib.cg_outside_locate_musl(*map(address_of, ("abort", "__assert_fail", "exit")))

    def forget_pages(self) -> None:
        self._lib.cg_outside_forget_pages()

    def libraries(self) -> bytes:
        return self._bytes(self._lib.cg_outside_libraries())

    def stack(self, id: int, registers: Registers, detailed_frames: int) -> bytes:
        return self._bytes(self._lib.cg_outside_stack(id, self._thread(registers), detailed_frames))

    def exception(self, registers: Registers) -> bytes:
        return self._bytes(self._lib.cg_outside_exception(registers.stack_pointer))

    def constant_of(self, function: int) -> int:
        return int(self._lib.cg_outside_constant_of(function))

    def beyond_handlers(self, registers: Registers, signal: SignalInfo) -> tuple[Registers, SignalInfo]:
        """A handler that raises a signal again, as faulthandler does, hides the one that it got."""
        thread = self._thread(registers)
        first = self._ffi.new("struct cg_outside_signal *", (signal.number, signal.code, 0, signal.address))
        self._lib.cg_outside_leave_handlers(thread, first)
        values = {name: thread.values[number] for number, name in enumerate(register_names())}
        vectors = bytes(self._ffi.buffer(thread.vectors)) if thread.has_vectors else b""
        sender = signal.sender_pid, signal.sender_uid, signal.system_call
        return (
            registers._replace(values=values, vectors=vectors, is_thumb=thread.is_thumb),
            SignalInfo(first.number, first.code, first.address, first.access, *sender),
        )


@cache
def register_names() -> list[str]:
    """By DWARF's numbers."""
    ffi, lib = native()
    return list(ffi.string(lib.cg_outside_register_names()).decode().split())
