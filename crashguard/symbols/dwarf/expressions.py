"""Run DWARF expressions and location descriptions (sections 2.5 and 2.6.1). Opcodes are in section 7.7.1."""

from __future__ import annotations

import operator
import struct
from collections.abc import Callable
from typing import Protocol

from crashguard.binaries.source import CorruptError, Cursor
from crashguard.symbols.dwarf.types import FLOATS, Type
from crashguard.symbols.dwarf.units import Unit

MAX_STEPS = 1000

OPTIMIZED_OUT, UNREADABLE, NOT_RECOVERED = "optimized out", "unreadable", "not recovered"

_ADDR, _DEREF, _CONST1U, _CONST8S, _CONSTU, _CONSTS = 0x03, 0x06, 0x08, 0x0F, 0x10, 0x11
_DUP, _DROP, _OVER, _PICK, _SWAP, _ROT = range(0x12, 0x18)
_DIV, _MOD, _PLUS_UCONST, _SHR, _BRA, _SKIP = 0x1B, 0x1D, 0x23, 0x25, 0x28, 0x2F
_LIT0, _REG0, _BREG0 = 0x30, 0x50, 0x70
_REGX, _FBREG, _BREGX, _PIECE, _DEREF_SIZE, _XDEREF_SIZE, _NOP = range(0x90, 0x97)
_CALL_FRAME_CFA, _BIT_PIECE, _IMPLICIT_VALUE, _STACK_VALUE, _IMPLICIT_POINTER, _ADDRX = range(0x9C, 0xA2)
_ENTRY_VALUE, _CONST_TYPE, _REGVAL_TYPE, _DEREF_TYPE, _XDEREF_TYPE, _CONVERT, _REINTERPRET = range(0xA3, 0xAA)
_GNU_PARAMETER_REF, _GNU_VARIABLE_VALUE = 0xFA, 0xFD
# GCC's names for these before DWARF 5.
_STANDARD = {0xF2: _IMPLICIT_POINTER, 0xF3: _ENTRY_VALUE, 0xF4: _CONST_TYPE, 0xF5: _REGVAL_TYPE}
_STANDARD |= {0xF6: _DEREF_TYPE, 0xF7: _CONVERT, 0xF9: _REINTERPRET, 0xFB: _ADDRX}
_UNARY: dict[int, Callable[..., float]] = {0x19: abs, 0x1F: operator.neg, 0x20: operator.invert}
_BINARY: dict[int, Callable[..., float]] = {
    0x1A: operator.and_,
    _DIV: lambda a, b: (
        a / b if isinstance(a, float) else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    ),
    0x1C: operator.sub,
    _MOD: lambda a, b: abs(a) % abs(b) * (-1 if a < 0 else 1),
    0x1E: operator.mul,
    0x21: operator.or_,
    0x22: operator.add,
    0x24: lambda a, b: a << min(b, 128),
    _SHR: operator.rshift,
    0x26: operator.rshift,
    0x27: operator.xor,
}
_COMPARISONS = dict(
    enumerate((operator.eq, operator.ge, operator.gt, operator.le, operator.lt, operator.ne), 0x29)
)


class NoValueError(Exception):
    """Its argument says why: OPTIMIZED_OUT, UNREADABLE or NOT_RECOVERED."""


class Machine(Protocol):
    """One frame of a stopped process. Each method may raise NoValueError."""

    bias: int

    def read(self, address: int, size: int) -> bytes: ...
    def register(self, number: int) -> bytes: ...
    def cfa(self) -> int: ...
    def frame_base(self) -> int: ...
    def entry_value(self, register: int) -> bytes: ...
    def dropped_argument(self, parameter: int) -> bytes: ...


class Piece:
    """A part of a value: in memory at `address`, else in `content`, else `missing` for that reason."""

    def __init__(
        self, address: int | None = None, content: bytes = b"", missing: str = OPTIMIZED_OUT
    ) -> None:
        self.address, self.content, self.missing = address, content, missing
        self.size: int | None = None  # None for all that remains.


class _Entry:
    """A value on the stack. With no type it has the generic one: as wide as an address, and signed."""

    def __init__(self, content: bytes, type: Type | None = None) -> None:
        self.content, self.type = content, type

    @property
    def unsigned(self) -> int:
        return int.from_bytes(self.content, "little")

    @property
    def number(self) -> float:
        if self.type and self.type.kind == "float":
            return float(struct.unpack(FLOATS[len(self.content)], self.content)[0])
        return int.from_bytes(self.content, "little", signed=self.type is None or self.type.is_signed)


def pieces_of(expression: bytes, unit: Unit, machine: Machine) -> list[Piece]:
    """What cannot be worked out is a missing piece. Raises CorruptError."""
    try:
        return _Run(expression, unit, machine).pieces()
    except (ArithmeticError, LookupError, TypeError, ValueError, struct.error):
        return [Piece(missing=NOT_RECOVERED)]


def number_of(expression: bytes, unit: Unit, machine: Machine) -> bytes:
    """The result of a plain expression, or what a register location holds."""
    piece = pieces_of(expression, unit, machine)[0]
    if piece.address is None and not piece.content:
        raise NoValueError(piece.missing)
    return piece.content or (piece.address or 0).to_bytes(16, "little")[: unit.encoding.address_size]


def register_of(expression: bytes) -> int | None:
    """The register, if the expression is nothing else."""
    cursor = Cursor(expression)
    op = cursor.byte() if expression else 0
    number = cursor.uleb() if op == _REGX else op - _REG0 if _REG0 <= op < _BREG0 else None
    return number if cursor.at_end() else None


class _Run:
    def __init__(self, expression: bytes, unit: Unit, machine: Machine) -> None:
        self._code, self._unit, self._machine = Cursor(expression), unit, machine
        self._word = unit.encoding.address_size
        self._stack: list[_Entry] = []
        self._result: Piece | None = None
        self._missing: str | None = None  # The piece is lost, but must be run to find where the next starts.

    def pieces(self) -> list[Piece]:
        code, pieces = self._code, list[Piece]()
        for _ in range(MAX_STEPS):
            if code.at_end():
                return pieces or [self._piece()]
            op = code.byte()
            if op in (_PIECE, _BIT_PIECE):
                size, odd = divmod(code.uleb(), 8 if op == _BIT_PIECE else 1)
                if op == _BIT_PIECE and (code.uleb() or odd):
                    break
                pieces.append(self._piece())
                pieces[-1].size = size
            elif not self._step(_STANDARD.get(op, op)):
                break
        return [*pieces, Piece(missing=NOT_RECOVERED)]

    def _piece(self) -> Piece:
        piece = self._result or Piece(self._stack[-1].unsigned if self._stack else None)
        piece = Piece(missing=self._missing) if self._missing else piece
        self._stack, self._result, self._missing = [], None, None
        return piece

    def _ask(self, question: Callable[..., bytes | int], *arguments: int) -> bytes:
        try:
            answer = question(*arguments)
        except NoValueError as error:
            self._missing, answer = self._missing or str(error), bytes([1] * 16)
        return answer if isinstance(answer, bytes) else answer.to_bytes(16, "little")

    def _push(self, number: float, type: Type | None = None) -> None:
        size = type.size or 0 if type else self._word
        if type and type.kind == "float":
            self._stack.append(_Entry(struct.pack(FLOATS[size], number), type))
        else:
            self._stack.append(_Entry((int(number) % (1 << 8 * size)).to_bytes(size, "little"), type))

    def _push_content(self, content: bytes, type: Type | None = None, plus: int = 0) -> None:
        size = type.size or 0 if type else self._word
        self._stack.append(_Entry(content[:size].ljust(size, b"\0"), type))
        if plus:
            self._push(self._stack.pop().unsigned + plus)

    def _type(self) -> Type | None:
        type = Type(self._unit.die_at(position)) if (position := self._code.uleb()) else None
        if type and not 0 < (type.size or 0) <= 16:
            raise CorruptError("a DWARF expression has a type of no size")
        return type

    def _step(self, op: int) -> bool:
        """False for an operation that is not known here, whose length is not known either."""
        return self._constant(op) or self._from_process(op) or self._arithmetic(op) or self._other(op)

    def _constant(self, op: int) -> bool:
        code = self._code
        if _LIT0 <= op < _REG0:
            self._push(op - _LIT0)
        elif _CONST1U <= op <= _CONST8S:
            self._push(int.from_bytes(code.take(1 << (op - _CONST1U) // 2), "little", signed=bool(op & 1)))
        elif op in (_CONSTU, _CONSTS):
            self._push(code.uleb() if op == _CONSTU else code.sleb())
        elif op in (_ADDR, _ADDRX):
            address = code.unsigned(self._word) if op == _ADDR else self._unit.indexed_address(code.uleb())
            self._push(address + self._machine.bias)
            self._missing = self._missing if address else OPTIMIZED_OUT  # The linker has dropped it.
        elif op == _CONST_TYPE:
            type = self._type()
            self._push_content(code.take(code.byte()), type)
        else:
            return False
        return True

    def _from_process(self, op: int) -> bool:
        code, machine = self._code, self._machine
        if _REG0 <= op < _BREG0 or op == _REGX:
            self._result = Piece(
                content=self._ask(machine.register, code.uleb() if op == _REGX else op - _REG0)
            )
        elif _BREG0 <= op < _REGX or op == _BREGX:
            content = self._ask(machine.register, code.uleb() if op == _BREGX else op - _BREG0)
            self._push_content(content, plus=code.sleb())
        elif op == _REGVAL_TYPE:
            self._push_content(self._ask(machine.register, code.uleb()), self._type())
        elif op == _FBREG:
            self._push_content(self._ask(machine.frame_base), plus=code.sleb())
        elif op == _CALL_FRAME_CFA:
            self._push_content(self._ask(machine.cfa))
        elif op in (_DEREF, _DEREF_SIZE, _DEREF_TYPE):
            size = self._word if op == _DEREF else code.byte()
            content = self._ask(machine.read, self._stack.pop().unsigned, size)
            self._push_content(content, self._type() if op == _DEREF_TYPE else None)
        elif op == _GNU_PARAMETER_REF:
            self._push_content(self._ask(machine.dropped_argument, code.unsigned(4)))
        elif op == _ENTRY_VALUE:
            self._entry_value(code.take(code.uleb()))
        else:
            return False
        return True

    def _entry_value(self, inner: bytes) -> None:
        register, type = register_of(inner), None
        if _STANDARD.get(inner[0], inner[0]) == _REGVAL_TYPE:
            typed = _Run(inner[1:], self._unit, self._machine)
            register, type = typed._code.uleb(), typed._type()
            register = register if typed._code.at_end() else None
        self._missing = self._missing or (OPTIMIZED_OUT if register is None else None)
        self._push_content(
            b"\1" if register is None else self._ask(self._machine.entry_value, register), type
        )

    def _arithmetic(self, op: int) -> bool:
        stack = self._stack
        if op in _UNARY:
            top = stack.pop()
            self._push(_UNARY[op](top.number), top.type)
        elif op in _BINARY:
            right, left = stack.pop(), stack.pop()
            is_unsigned = op == _SHR or (op == _MOD and left.type is None)
            operands = (left.unsigned, right.unsigned) if is_unsigned else (left.number, right.number)
            self._push(1 if self._missing else _BINARY[op](*operands), left.type)
        elif op in _COMPARISONS:
            right, left = stack.pop(), stack.pop()
            self._push(_COMPARISONS[op](left.number, right.number))
        elif op == _PLUS_UCONST:
            top = stack.pop()
            self._push(top.number + self._code.uleb(), top.type)
        elif op == _CONVERT:
            top = stack.pop()
            self._push(top.number if top.type else top.unsigned, self._type())
        elif op == _REINTERPRET:
            self._push_content(stack.pop().content, self._type())
        else:
            return False
        return True

    def _other(self, op: int) -> bool:
        code, stack = self._code, self._stack
        if op in (_DUP, _OVER, _PICK):
            stack.append(stack[-1 - (code.byte() if op == _PICK else op == _OVER)])
        elif op == _DROP:
            stack.pop()
        elif op in (_SWAP, _ROT):
            stack.insert(-1 if op == _SWAP else -2, stack.pop())
        elif op in (_BRA, _SKIP):
            distance = int.from_bytes(code.take(2), "little", signed=True)
            code.position += distance if op == _SKIP or stack.pop().unsigned else 0
            return code.position >= 0
        elif op in (_STACK_VALUE, _IMPLICIT_VALUE):
            self._result = Piece(content=stack[-1].content if op == _STACK_VALUE else code.take(code.uleb()))
        elif op in (_IMPLICIT_POINTER, _GNU_VARIABLE_VALUE):
            code.take(self._unit.encoding.offset_size)
            self._push(code.sleb() if op == _IMPLICIT_POINTER else 1)
            self._missing = OPTIMIZED_OUT
        else:
            return op == _NOP
        return True
