"""Strings, bytes and numbers."""

from __future__ import annotations

import struct

from crashguard.target.memory import UnreadableError
from crashguard.target.objects.heap import Object, require

MAX_DIGITS = 64

Scalar = str | bytes | int | float | None
SCALAR_LAYOUTS = ("str", "bytes", "int", "float", "NoneType")


def text(string: Object, limit: int = 1000) -> str:
    """The whole of a str that has at most `limit` characters."""
    address, length, width, is_ascii = _characters(string)
    require(length <= limit, "a short str")
    content = string.heap.memory.read(address, length * width)
    try:
        if width == 1:
            return content.decode("ascii" if is_ascii else "latin-1")
        return "".join(map(chr, memoryview(content).cast("H" if width == 2 else "I")))
    except (ValueError, OverflowError):
        raise UnreadableError("characters") from None


def text_length(string: Object) -> int:
    return _characters(string)[1]


def _characters(string: Object) -> tuple[int, int, int, bool]:
    """Their address, number and width, and whether they are ASCII (PEP 393)."""
    layout = string.expect("str")
    length, state = string.integer(layout.str_length), string.integer(layout.str_state, 4)
    width = (state & layout.str_width_bits) // (layout.str_width_bits & -layout.str_width_bits)
    is_ascii, is_compact = bool(state & layout.str_ascii_bit), state & layout.str_compact_bit
    require(width == 1 or (width in (2, 4) and not is_ascii), "a str")
    if is_compact:
        address = string.address + (layout.str_ascii_data if is_ascii else layout.str_compact_data)
    else:
        address = string.integer(layout.str_data_pointer)
    require(string.heap.memory.integer(address + length * width, width) == 0, "the end of a str")
    return address, length, width, is_ascii


def data(content: Object, limit: int) -> bytes:
    """The whole of a bytes object that has at most `limit` of them."""
    length = data_length(content)
    require(length <= limit, "short bytes")
    return content.heap.memory.read(content.address + content.heap.layout.bytes_data, length)


def data_length(content: Object) -> int:
    layout = content.expect("bytes")
    length = content.integer(layout.object_size)
    require(content.integer(layout.bytes_data + length, 1) == 0, "the end of bytes")
    return length


def integer(number: Object) -> int:
    layout = number.expect("int")
    if layout.int_tag is not None:
        tag = number.integer(layout.int_tag)
        count, sign = tag >> layout.int_tag_bits, 1 - (tag & 3)
    else:
        size = number.integer(layout.object_size, signed=True)
        count, sign = abs(size), (size > 0) - (size < 0)
    require(count <= MAX_DIGITS and abs(sign) == bool(count), "a short int")
    width, bits = layout.int_digit_size, layout.int_digit_bits
    digits = [number.integer(layout.int_digits + place * width, width) for place in range(count)]
    require(not digits or (digits[-1] and not max(digits) >> bits), "the digits of an int")
    return sign * sum(digit << bits * place for place, digit in enumerate(digits))


def scalar(value: Object, limit: int) -> Scalar:
    """A copy of an object with one of the SCALAR_LAYOUTS."""
    if value.is_a("str"):
        return text(value, limit)
    if value.is_a("bytes"):
        return data(value, limit)
    if value.is_a("int"):
        return bool(integer(value)) if value.is_a("bool") else integer(value)
    if value.is_a("NoneType"):
        return None
    offset = value.expect("float").float_value
    return float(struct.unpack("d", value.heap.memory.read(value.address + offset, 8))[0])
