"""What the crashed code asked of the allocator."""

from __future__ import annotations

import contextlib
import re
from itertools import pairwise, takewhile

from crashguard.collect.fault.stack import raw_frames
from crashguard.facts import Facts
from crashguard.facts.symptoms import allocator_frames
from crashguard.report.roles import is_c_library, is_significant
from crashguard.target.memory import ProcessMemory
from crashguard.target.process import Target

MAX_CALLERS = 3

_WORD = 8  # Only x86-64 is examined.
_SAVED_WORDS = 7  # x86-64 pushes the return address and up to six registers at the top of a frame.
_FLAGS = 7  # PREV_INUSE, IS_MMAPPED and NON_MAIN_ARENA, in a chunk's size (malloc/malloc.c).
_ALLOCATES = (
    r"([mcv]alloc|realloc(array)?|\w*memalign|aligned_alloc|strn?dup|mmap(64)?|mremap|shmat)$"
    r"|_Zn[wa].*nothrow|Py(Mem|Object)_(Raw)?([MC]alloc|Realloc)$"
)


def freed_pointer(facts: Facts, target: Target, memory: ProcessMemory) -> int | None:
    """The argument is long gone, but most of glibc's checks keep the chunk and its size in registers.

    Exactly one value must point at a header whose size is among the values too.
    """
    named = [frame for frame in allocator_frames(facts) if frame["function"] in ("free", "realloc")]
    if not named or not is_c_library(named[-1]["library"]) or facts.architecture != "x86_64":
        return None
    entry = int(named[-1]["address"] or "0", 16)
    inner = list(takewhile(lambda frame: frame.address != entry, raw_frames(target)))
    if (
        not inner
        and facts.fault_address is not None
        and facts.registers["rdi"] == facts.fault_address + _WORD
    ):
        return facts.registers["rdi"]
    values = set(facts.registers.values())
    for _, caller in pairwise(inner):
        top = caller.stack_pointer
        values.update(memory.words_between(top - _SAVED_WORDS * _WORD, top))
    found: dict[int, int] = {}
    for value in values:
        region = facts.maps.containing(value)
        is_own_stack = inner and inner[0].stack_pointer <= value <= inner[-1].stack_pointer
        if not region or is_own_stack or is_c_library(region.path) or "x" in region.permissions:
            continue
        for size in memory.words_between(value + _WORD, value + 2 * _WORD):
            if _fits(value, size & ~_FLAGS, facts) and not values.isdisjoint((size, size & ~_FLAGS)):
                found[value] = size & ~_FLAGS
    chunks = found.keys() - {chunk + size for chunk, size in found.items()}  # It looks at the next one too.
    return chunks.pop() + 2 * _WORD if len(chunks) == 1 else None


def _fits(chunk: int, size: int, facts: Facts) -> bool:
    """Whether glibc would have said this of such a chunk."""
    if facts.message == "free(): invalid pointer":
        return chunk % (2 * _WORD) != 0
    if "invalid pointer" in facts.message or chunk % (2 * _WORD) or not size:
        return False
    is_sound = size >= 4 * _WORD and size % (2 * _WORD) == 0
    if facts.message == "free(): invalid size":
        return not is_sound and not facts.maps.containing(size)
    return not facts.maps.containing(size) and (is_sound or not facts.message)


def recent_allocation(facts: Facts, target: Target) -> str | None:
    """An allocation function whose GOT slot the innermost functions call before their present place."""
    from crashguard.binaries.source import CorruptError
    from crashguard.collect.loader.code_references import code_before, slots_near
    from crashguard.collect.loader.loaded import Loaded, bindings_outside
    from crashguard.symbols.demangle import demangle

    loaded = Loaded(target.modules, target.memory, {})
    frames = [frame for frame in facts.native_run if frame["trust"] != "scan" and frame["offset"]]
    for frame in [frame for frame in frames if is_significant(frame, facts.report)][:MAX_CALLERS]:
        module = loaded.by_path.get(frame["library"] or "")
        if module and (image := loaded.image(module.path)):
            with contextlib.suppress(CorruptError):
                slots = slots_near(image.source, *code_before(frame))
                for binding in bindings_outside(image, module.start, module.end, calls=True):
                    if binding.slot in slots:
                        name = image.string(image.symbol(binding.symbol_index).name_offset)
                        if re.match(_ALLOCATES, name):
                            return demangle(name)
    return None
