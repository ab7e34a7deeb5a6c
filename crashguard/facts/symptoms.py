"""The broad kinds of crash that the loader's findings must be tied to."""

from __future__ import annotations

import re
from typing import Literal

from crashguard.facts import Facts

Symptom = Literal["null-call", "null-access", "allocator", "abort", "other"]

NULL_PAGES = 1 << 16

_ALLOCATOR_WORDS = (
    r"\b(free|malloc|realloc|munmap_chunk|malloc_consolidate)\(\): |double free|corrupted (size|double)"
)
_ALLOCATOR_FUNCTIONS = frozenset(("free", "cfree", "__libc_free", "_int_free", "realloc", "malloc_printerr"))


def symptom_of(facts: Facts) -> Symptom:
    in_allocator = any(frame["function"] in _ALLOCATOR_FUNCTIONS for frame in facts.native_run[:10])
    if facts.signal_name == "SIGABRT":
        return "allocator" if in_allocator or re.search(_ALLOCATOR_WORDS, facts.message) else "abort"
    if facts.signal_name != "SIGSEGV":
        return "other"
    if in_allocator:
        return "allocator"
    # A general protection fault reports address 0 too.
    if facts.signal_code == "SI_KERNEL" or facts.fault_address is None or facts.fault_address >= NULL_PAGES:
        return "other"
    return "null-call" if facts.program_counter == 0 else "null-access"
