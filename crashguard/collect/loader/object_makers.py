"""Which libraries made the objects that the crashed code has in hand.

An object points into its maker: at a table of methods, a constant, or its Python type.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from crashguard.binaries.elf import PF_W
from crashguard.collect.loader.loaded import Loaded
from crashguard.facts import Facts
from crashguard.facts.builds import CopyTie
from crashguard.report.roles import is_libffi, is_plumbing, is_runtime
from crashguard.target.memory import ProcessMemory
from crashguard.target.objects.heap import Object, heap_of
from crashguard.target.process import Target

MAX_STACK_WORDS = 1024
MAX_FIELDS = 16  # Words of an object.
MAX_TYPE_SLOTS = 40  # PyTypeObject, as far as tp_free.
MAX_FRAME_SLOTS = 64
MAX_DATA_BYTES = 256 << 10
MAX_CHUNK_BYTES = 1 << 24
MAX_FIELD_OFFSET = 4096

# libffi fills every argument register, and those that a call does not use with what an earlier one left.
_LATER_ARGUMENTS = ("rsi", "rdx", "rcx", "r8", "r9", *(f"x{n}" for n in range(1, 9)), "r1", "r2", "r3")


class Lead(NamedTuple):
    """A library that has a tie to the crash."""

    library: str
    tie: CopyTie
    caller: str | None = None
    type_name: str | None = None


class Objects:
    def __init__(self, on_stack: list[str], facts: Facts, target: Target, memory: ProcessMemory) -> None:
        self._on_stack, self._facts, self._target, self._memory = on_stack, facts, target, memory
        self._heap = heap_of(target)
        self._registers = facts.registers
        stale = _LATER_ARGUMENTS if any(map(is_libffi, facts.native_run)) else ()
        self._in_hand = self._blocks(value for name, value in self._registers.items() if name not in stale)
        self._nearby = self._blocks((*self._registers.values(), *self._native_stack()))

    def makers(self, loaded: Loaded) -> Iterator[Lead]:
        for wrapper in self._python_objects():
            yield from self._makers_of_wrapper(wrapper, loaded)
        for block in self._nearby:
            fields = self._fields(block)
            if (makers := self._libraries(fields)) and not self._is_python(block):
                is_in_use = block in self._in_hand or any(map(self._is_faulty_pointer, fields))
                yield from (Lead(maker, "object" if is_in_use else "nearby") for maker in makers)

    def _makers_of_wrapper(self, wrapper: Object, loaded: Loaded) -> Iterator[Lead]:
        fields = self._words(wrapper.address, min(wrapper.type.basic_size // self._memory.word, MAX_FIELDS))
        held = [each for each in fields if each in self._nearby and each != wrapper.type.address]
        held = [each for each in held if not self._is_python(each)]
        if not held or self._is_buffer(wrapper):
            return
        is_in_use = any(
            each in self._in_hand or any(map(self._is_faulty_pointer, self._fields(each))) for each in held
        )
        for maker in self._libraries((*fields, *self._words(wrapper.type.address, MAX_TYPE_SLOTS))):
            user = next((path for path in self._on_stack if self._calls_into(path, maker, loaded)), None)
            yield Lead(
                maker, "wrapper" if is_in_use else "api" if user else "nearby", user, wrapper.type.name
            )

    def _words(self, address: int, count: int) -> tuple[int, ...]:
        return self._memory.words_between(address, address + count * self._memory.word, MAX_DATA_BYTES)

    def _fields(self, block: int) -> tuple[int, ...]:
        """Only the first, unless glibc's malloc_chunk says where the next block starts."""
        word = self._memory.word
        size = sum(self._words(block - word, 1)) & ~7
        is_chunk = 4 * word <= size < MAX_CHUNK_BYTES and not size % (2 * word) and not block % (2 * word)
        return self._words(block, min(size // word - 1, MAX_FIELDS) if is_chunk else 1)

    def _is_faulty_pointer(self, field: int) -> bool:
        """Whether the crash came of taking this for an address, as code for another layout does."""
        facts = self._facts
        if not field or field not in self._registers.values() or facts.maps.containing(field):
            return False
        if facts.signal_code == "SI_KERNEL":  # A general protection fault gives no address.
            return field >> 48 != 0
        return facts.fault_address is not None and 0 <= facts.fault_address - field < MAX_FIELD_OFFSET

    def _native_stack(self) -> tuple[int, ...]:
        """As far as the return address of the call from Python. libffi keeps the arguments before that."""
        facts = self._facts
        words = self._words(facts.stack_pointer, MAX_STACK_WORDS) if facts.stack_pointer else ()
        outer = (each for each in facts.native_run if is_plumbing(each["library"], facts.report))
        ends = {int(frame["address"], 16) for frame in outer if frame["address"] and not is_libffi(frame)}
        return words[: next((index for index, word in enumerate(words) if word in ends), None)]

    def _blocks(self, values: Iterable[int]) -> dict[int, None]:
        """Those that could be the address of an allocated object, in order."""
        maps = self._facts.maps
        stack = maps.containing(self._facts.stack_pointer or 0)
        regions = ((value, maps.containing(value)) for value in values if not value % self._memory.word)
        return {
            value: None
            for value, region in regions
            if region and region != stack and "w" in region.permissions and not self._target.module_at(value)
        }

    def _is_python(self, address: int) -> bool:
        return bool(self._heap and self._heap.object_or_none(address))

    def _is_buffer(self, wrapper: Object) -> bool:
        """An array holds plain data, which any copy can work on. tp_as_buffer stands before tp_flags."""
        procs = self._words(wrapper.type.address + wrapper.heap.layout.type_flags - self._memory.word, 1)
        return any(procs) and any(self._words(procs[0], 1))

    def _python_objects(self) -> Iterator[Object]:
        """On the native stack, and in the innermost Python frame, which still has the call's arguments."""
        if not (heap := self._heap):
            return
        frames = [each for each in self._target.python_frames[:1] if each.thread["crashed"]]
        slots = (word for each in frames for word in self._words(each.address, MAX_FRAME_SLOTS))
        untagged = self._blocks(word & ~heap.layout.frame_tag_bits for word in slots)
        yield from filter(None, map(heap.object_or_none, self._nearby | untagged))

    def _libraries(self, pointers: Iterable[int]) -> list[str]:
        paths = dict.fromkeys(module.path for module in map(self._target.module_at, pointers) if module)
        return [path for path in paths if not is_runtime(path) and not is_plumbing(path, self._facts.report)]

    def _calls_into(self, path: str, maker: str, loaded: Loaded) -> bool:
        """Whether its data has the address of a function there, as it does once it has imported a C API."""
        image, module = loaded.image(path), loaded.by_path.get(path)
        if not image or not module or path == maker:
            return False
        code = [each for each in self._facts.maps if each.path == maker and "x" in each.permissions]
        data = [each for each in image.elf.loadable if each.flags & PF_W]
        words = (self._words(module.bias + each.address, each.size // self._memory.word) for each in data)
        return any(region.start <= word < region.end for part in words for word in part for region in code)
