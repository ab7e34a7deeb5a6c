import contextlib
import random

import pytest

from crashguard.binaries.elf import open_elf
from crashguard.binaries.source import CorruptError
from crashguard.symbols.dwarf.expressions import NOT_RECOVERED, NoValueError, pieces_of
from crashguard.symbols.dwarf.units import Dwarf


class Machine:
    """Registers 0 to 3 hold their numbers, and the rest are lost."""

    bias = 0x1000

    def register(self, number):
        if number > 3:
            raise NoValueError(NOT_RECOVERED)
        return number.to_bytes(8, "little")

    entry_value = dropped_argument = register

    def read(self, address, size):
        return bytes([address % 256] * size)

    def cfa(self):
        return 0x7000

    frame_base = cfa


@pytest.fixture
def unit(built_chain):
    return Dwarf(open_elf(str(built_chain))).unit_at(0)


@pytest.mark.parametrize(
    ("expression", "number"),
    [
        ("09f9 32 1b", -3),  # -7 div 2
        ("09f8 31 26", -4),  # -8 shra 1
        ("31 32 33 17 1c", -1),  # rot, then 1 minus 2
        ("7304 3a 1e", 70),  # (r3 + 4) * 10
        ("35 09ff 30 2d 280100 1f", 5),  # -1 < 0, so the neg is passed over
    ],
)
def test_arithmetic(unit, expression, number):
    [piece] = pieces_of(bytes.fromhex(f"{expression} 9f"), unit, Machine())
    assert int.from_bytes(piece.content, "little", signed=True) == number


def test_a_lost_register_loses_its_own_piece_alone(unit):
    lost, empty, kept = pieces_of(bytes.fromhex("7900 9304  9304  52 9304"), unit, Machine())
    assert (lost.address, lost.content, lost.missing) == (None, b"", NOT_RECOVERED)
    assert (empty.address, empty.content, kept.content[0]) == (None, b"", 2)


def test_any_bytes_end_in_pieces_or_in_an_error_of_ours(unit):
    chance, results = random.Random(1), 0
    common = [*range(0x10, 0x36), 0x06, 0x50, 0x71, 0x91, 0x93, 0x9F, 0xA3, 0xA5, 0xA8, 0, 1, 0xFD, 0xFF]
    for _ in range(4000):
        expression = bytes([0x31, 0x32, *chance.choices(chance.choice([common, range(256)]), k=8)])
        with contextlib.suppress(CorruptError):
            results += bool(pieces_of(expression, unit, Machine()))
    assert results > 2000
