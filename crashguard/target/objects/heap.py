"""Objects and their types: PyObject and PyTypeObject (Include/object.h)."""

from __future__ import annotations

from functools import lru_cache

from crashguard.target.layout import Layout
from crashguard.target.memory import ProcessMemory, UnreadableError
from crashguard.target.process import Target

MAX_BASES = 64
MAX_METACLASSES = 8
MAX_BASIC_SIZE = 1 << 24

_COUNT_BITS = (1 << 48) - 1  # From 3.14 on, flags share ob_refcnt's word.
_MAX_REFERENCES = 1 << 34  # An immortal object has about 2**32. More is an allocator's link to a free block.


def require(condition: object, what: str) -> None:
    if not condition:
        raise UnreadableError(what)


class Type:
    def __init__(self, heap: Heap, address: int, depth: int) -> None:
        layout, memory = heap.layout, heap.memory
        self.address = address
        self.flags = memory.integer(address + layout.type_flags)
        self.basic_size = memory.integer(address + layout.type_basic_size)
        require(self.flags & layout.flag_ready and self.basic_size < MAX_BASIC_SIZE, "a type")
        metaclass = address
        for _ in range(MAX_METACLASSES):
            if metaclass != layout.the_type:
                metaclass = memory.integer(metaclass + layout.object_type)
        require(metaclass == layout.the_type and depth < MAX_BASES, "a type")
        self.full_name = full_name = memory.c_string(memory.integer(address + layout.type_name))
        self.name = full_name.rpartition(".")[2]
        require(self.name and self.name.isprintable(), "a type's name")
        base = memory.integer(address + layout.type_base)
        self.base = heap.type_at(base, depth + 1) if base else None
        # The types written in C whose fields an instance has. Any class may call itself `list`, but a
        # class statement cannot set Py_TPFLAGS_IMMUTABLETYPE.
        self.layouts: frozenset[str] = self.base.layouts if self.base else frozenset()
        if self.flags & layout.flag_immutable:
            self.layouts |= {full_name}
        require("object" in self.layouts, "a type's bases")

    def lineage(self) -> list[Type]:
        return [self, *(self.base.lineage() if self.base else ())]


class Object:
    """An address that holds a live object of a sound type."""

    __slots__ = ("address", "heap", "type")

    def __init__(self, heap: Heap, address: int, type: Type) -> None:
        self.heap, self.address, self.type = heap, address, type

    def is_a(self, *layouts: str) -> bool:
        return not self.type.layouts.isdisjoint(layouts)

    def expect(self, *layouts: str) -> Layout:
        """The offsets, once it is certain that they apply."""
        require(self.is_a(*layouts), layouts[0])
        return self.heap.layout

    def integer(self, offset: int, size: int | None = None, signed: bool = False) -> int:
        return self.heap.memory.integer(self.address + offset, size, signed)

    def field(self, offset: int) -> Object:
        return self.heap.object_at(self.integer(offset))


class Heap:
    def __init__(self, memory: ProcessMemory, layout: Layout) -> None:
        self.memory, self.layout, self.word = memory, layout, memory.word
        self._types: dict[int, Type] = {}

    def object_at(self, address: int) -> Object:
        require(address and not address % self.word, "an object")
        count, is_free_threaded = self.references(address), self.layout.object_references is None
        require(
            count > 0 and (count < _MAX_REFERENCES or is_free_threaded), "a live object"
        )  # _Py_REF_DEFERRED
        return Object(self, address, self.type_at(self.memory.integer(address + self.layout.object_type)))

    def object_or_none(self, address: int) -> Object | None:
        try:
            return self.object_at(address)
        except UnreadableError:
            return None

    def type_at(self, address: int, depth: int = 0) -> Type:
        if address not in self._types:
            self._types[address] = Type(self, address, depth)
        return self._types[address]

    def references(self, address: int) -> int:
        layout, read = self.layout, self.memory.integer
        if layout.object_references is not None:
            return read(address + layout.object_references) & _COUNT_BITS
        shared = read(address + layout.object_shared_references, signed=True)
        return read(address + layout.object_local_references, 4) + (shared >> layout.shared_references_shift)

    def type_of(self, address: int) -> Type | None:
        """Whatever its count is: a freed object keeps its `ob_type`."""
        try:
            return self.type_at(self.memory.integer(address + self.layout.object_type))
        except UnreadableError:
            return None


def heap_of(target: Target) -> Heap | None:
    """None without the process's memory, or without its layout."""
    return _shared_heap(target.memory, target.layout) if target.memory and target.layout.the_type else None


_shared_heap = lru_cache(1)(Heap)
