"""A native frame as DWARF expressions see it: its registers, its base, and what its caller passed."""

from __future__ import annotations

from functools import cached_property

from crashguard.binaries.elf import EM_AARCH64, EM_ARM, EM_X86_64
from crashguard.symbols.dwarf import Scope
from crashguard.symbols.dwarf.expressions import (
    NOT_RECOVERED,
    OPTIMIZED_OUT,
    UNREADABLE,
    NoValueError,
    number_of,
)
from crashguard.symbols.dwarf.locations import expression_at
from crashguard.symbols.dwarf.ranges import AT_LOW_PC, ranges_of
from crashguard.symbols.dwarf.scopes import function_name
from crashguard.symbols.dwarf.variables import CallSite, call_sites, may_tail_call
from crashguard.target.memory import ProcessMemory
from crashguard.target.threads import NativeStack

_AT_FRAME_BASE, _AT_EXTERNAL = 0x40, 0x3F
# By each CPU's ABI: DWARF's number of the first floating-point register, how many there are, and their size.
_VECTORS = {EM_X86_64: [(17, 16, 16)], EM_AARCH64: [(64, 32, 16)], EM_ARM: [(64, 32, 4), (256, 32, 8)]}


class FrameMachine:
    def __init__(
        self, memory: ProcessMemory, stack: NativeStack, index: int, scope: Scope, bias: int
    ) -> None:
        """`index` is that of the frame in the stack."""
        self._memory, self._stack, self.index, self._scope, self.bias = memory, stack, index, scope, bias
        self.registers = stack.registers.by_number(index)
        self.caller: FrameMachine | None = None
        self._is_finding_base = False

    def read(self, address: int, size: int) -> bytes:
        content = self._memory.read_up_to(address, size)
        if len(content) != size:
            raise NoValueError(UNREADABLE)
        return content

    def register(self, number: int) -> bytes:
        if number in self.registers:
            return self.registers[number].to_bytes(8, "little")[: self._memory.word]
        vectors = b"" if self.index else self._stack.registers.vectors
        for first, count, size in _VECTORS.get(self._scope.die.unit.dwarf.elf.machine, ()):
            if vectors and 0 <= number - first < count:
                return vectors[(number - first) * size :][:size]
        raise NoValueError(NOT_RECOVERED)

    def cfa(self) -> int:
        if not self._stack.registers.by_number(self.index + 1):
            raise NoValueError(NOT_RECOVERED)
        return self._stack.frames[self.index + 1].stack_pointer

    def frame_base(self) -> int:
        function = self._scope.function
        expression = expression_at(function, _AT_FRAME_BASE, self._scope.address)
        if not expression or self._is_finding_base:
            raise NoValueError(OPTIMIZED_OUT)
        self._is_finding_base = True
        try:
            return int.from_bytes(number_of(expression, function.unit, self), "little")
        finally:
            self._is_finding_base = False

    def entry_value(self, register: int) -> bytes:
        return self._passed(self._site.in_register(register) if self._site else None)

    def dropped_argument(self, parameter: int) -> bytes:
        site = self._site
        return self._passed(
            site.for_parameter(parameter) if site and site.unit is self._scope.die.unit else None
        )

    def _passed(self, expression: bytes | None) -> bytes:
        if not (expression and self._site and self.caller):
            raise NoValueError(OPTIMIZED_OUT)
        return number_of(expression, self._site.unit, self.caller)

    @cached_property
    def _site(self) -> CallSite | None:
        """The caller's, if it is certain that it entered this function, and not one that jumped here."""
        caller, function = self.caller, self._scope.function
        if not caller or may_tail_call(function):
            return None
        returns = self._stack.frames[caller.index].address - caller.bias
        site = next(
            (each for each in call_sites(caller._scope.function) if each.return_address == returns), None
        )
        if site is None:
            return None
        entry = next((start for start, _ in ranges_of(function)), None)
        if callee := site.callee:
            if AT_LOW_PC in callee.values:
                return site if callee.unit.address(callee.values[AT_LOW_PC]) == entry else None
            # Two files may each have a static function of one name.
            is_visible = callee.unit is function.unit or _AT_EXTERNAL in function.having(_AT_EXTERNAL).values
            return site if is_visible and function_name(callee) == function_name(function) else None
        target = int.from_bytes(number_of(site.target, site.unit, caller), "little") if site.target else 0
        return site if target - self.bias == entry else None
