"""A 64-bit pointer that went through a C int."""

from __future__ import annotations

from crashguard.diagnosis import crash_words as words
from crashguard.facts import Facts
from crashguard.facts.memory import Region
from crashguard.facts.symptoms import NULL_PAGES, is_fault
from crashguard.report.findings import TRUNCATED_POINTER
from crashguard.report.types import Confidence, Finding

_SPAN = 1 << 32
_SMALL = 1 << 20  # Numbers this close to 0, or this round, are rather sizes and error codes.
# The upper halves of values that programs make up, as poison or as a placeholder: 0xDEADBEEF, 0xBAADF00D,
# 0xCAFEBABE, 0xFEEDFACE, 0x12345678. ASLR gives a real pointer each of them once in 65,536 times.
_MADE_UP = (0xDEAD, 0xBAAD, 0xCAFE, 0xFEED, 0x1234)


def truncated_pointer(facts: Facts) -> Finding | None:
    address = facts.fault_address
    if not is_fault(facts, "SIGSEGV") or address is None or address < NULL_PAGES:
        return None
    low, is_negative = address % _SPAN, address >> 31 == (1 << 33) - 1
    if (address >= _SPAN and not is_negative) or facts.maps.containing(address):
        return None
    if not _SMALL <= low <= _SPAN - _SMALL or low % _SMALL == 0:
        return None
    regions = [r for r in facts.maps if r.start >= _SPAN and r.permissions[0] == "r"]
    matches = [(whole, region) for region in regions if (whole := _widened(low, region))]
    if not matches:
        return None
    chance = min(sum(region.end - region.start for region in regions) / _SPAN, 1)
    is_foreign = words.is_foreign_call(facts)
    confidence = _confidence(low, is_negative, is_foreign, chance)
    if not confidence:
        return None
    whole, region = min(matches, key=lambda match: (match[1].path != "[heap]", match[1].end - match[1].start))
    advice = (
        "Declare the functions that return or take the pointer: `f.restype = ctypes.c_void_p` and "
        "`g.argtypes = [ctypes.c_void_p]`. Without them, ctypes uses a 32-bit int."
        if is_foreign
        else "Look for a pointer that is kept in an int, or a C function called without its declaration."
    )
    return TRUNCATED_POINTER.finding(
        confidence,
        f"{words.who(facts)} used a pointer that had lost its upper 32 bits.",
        [
            f"Nothing is mapped at {address:#x}, but {whole:#x} ends in the same 32 bits, "
            f"and is in {words.memory(region, facts)}.",
            "The upper half is what widening a negative int gives." if is_negative else None,
            "The call went through ctypes or cffi." if is_foreign else None,
            f"Any address has a {chance:.0%} chance of such a match." if confidence != "high" else None,
        ],
        advice,
        [] if is_foreign else words.blamed(facts),
    )


def _widened(low: int, region: Region) -> int | None:
    whole = region.start + (low - region.start) % _SPAN
    return whole if whole < region.end else None


def _confidence(low: int, is_negative: bool, is_foreign: bool, chance: float) -> Confidence | None:
    """The more is mapped, the likelier that a match is an accident."""
    # As rare is what `memset` leaves, such as jemalloc's junk 0x5A5A5A5A. The last byte may hold an offset.
    is_fill = len(set(low.to_bytes(4, "big")[:3])) == 1
    if is_fill or low >> 16 in _MADE_UP:
        return "low" if is_foreign and is_negative else None
    if is_negative:
        return "high" if is_foreign else "medium" if chance < 0.25 else None
    if is_foreign:
        return "high" if chance < 0.1 else "medium"
    return "medium" if chance < 0.02 else None
