"""Objects that stand for something native, and the pointers that they keep."""

from __future__ import annotations

import contextlib

from crashguard.target.memory import UnreadableError
from crashguard.target.objects import scalars
from crashguard.target.objects.attributes import attribute
from crashguard.target.objects.heap import Object

MAX_FIELD_BYTES = 256

_LOWEST_ADDRESS = 1 << 20
_CTYPES, _CFFI = "_ctypes._CData", "_cffi_backend._CDataBase"
_BARE = ("int", "PyCapsule", "SwigPyObject", "_ctypes._SimpleCData", "_ctypes._Pointer", _CFFI)
_NO_HANDLES = (
    *(
        "type",
        "module",
        "function",
        "method",
        "builtin_function_or_method",
        "method_descriptor",
        "code",
        "cell",
    ),
    *(
        "str",
        "bytes",
        "float",
        "bool",
        "NoneType",
        "tuple",
        "list",
        "dict",
        "set",
        "frozenset",
        "slice",
        "range",
    ),
    *("_ctypes.CFuncPtr", "_cffi_backend.Lib", "_cffi_backend.FFI", "_thread.lock", "_thread.RLock"),
    *("numpy.ufunc", "numpy.dtype", "generator", "super"),
)


def is_bare_handle(value: Object) -> bool:
    """Whether the pointer is all that it is."""
    return value.is_a(*_BARE)


def may_be_handle(value: Object) -> bool:
    if value.is_a(*_NO_HANDLES) or value.type.name.endswith(("function_or_method", "DLL", "iterator")):
        return False
    return not value.is_a("int") or bool(_as_address(value))


def native_pointers(value: Object) -> tuple[int, ...]:
    """The words among its fields, any of which may be a pointer."""
    heap = value.heap
    if not may_be_handle(value):
        return ()
    if value.is_a("int"):
        return _as_address(value)
    start, end = value.address + heap.layout.object_head, value.address + value.type.basic_size
    words = heap.memory.words_between(start, end, MAX_FIELD_BYTES)
    if value.is_a(_CTYPES):  # CDataObject begins with b_ptr, the address of its C value.
        return words[:1] + heap.memory.words_between(words[0], words[0] + heap.word) * is_bare_handle(value)
    with contextlib.suppress(UnreadableError):
        if (wrapped := attribute(value, "this")).type.name == "SwigPyObject":
            return (wrapped.integer(heap.layout.object_head),)
    return words


def _as_address(number: Object) -> tuple[int, ...]:
    with contextlib.suppress(UnreadableError):
        address = scalars.integer(number)
        if _LOWEST_ADDRESS <= address < 1 << 8 * number.heap.word and (
            address >> 32 or number.heap.word == 4
        ):
            return (address,)
    return ()
