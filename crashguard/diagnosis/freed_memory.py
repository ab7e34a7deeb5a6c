"""A use of freed memory, by the marks that are left. The guarded heap has a rule of its own."""

from __future__ import annotations

from crashguard.diagnosis import crash_words as words
from crashguard.facts import Facts
from crashguard.facts.lifetimes import FreedMemory, Holder
from crashguard.facts.symptoms import is_fault, symptom_of
from crashguard.report.findings import USE_AFTER_FREE
from crashguard.report.types import Finding

_KEEP = "Keep what owns the memory in a variable, and open, for as long as anything points into it."
_BY_FATE = {
    "closed": "Copy the array before the mapping is closed, or close that after the array's last use. "
    "A SharedMemory also closes its mapping when its last reference goes.",
    "resized": "Take the view again after `resize`, or leave `refcheck` on.",
}


def freed_memory(facts: Facts) -> Finding | None:
    freed = facts.freed
    if (
        not freed
        or facts.guard
        or not is_fault(facts, "SIGSEGV", "SIGBUS")
        or symptom_of(facts) == "allocator"
    ):
        return None
    holder = freed.holder
    state = (
        f"whose {holder.owner} had been {holder.fate}" if holder and holder.fate else "that had been freed"
    )
    subject = f"the memory of {named(holder)}," if holder and holder.fate else "memory"
    if holder and holder.fate:
        advice = _BY_FATE[holder.fate]
    elif holder and holder.released:
        advice = f"Do not use it after the call at {holder.released.place}, or make that call later."
    elif holder or freed.sign == "unmapped":
        advice = f"{_KEEP} To see who freed it: {words.WHY}"
    else:
        advice = (
            f"Look for an object that outlives its owner, or a `close()`. To see who freed it: {words.WHY}"
        )
    return USE_AFTER_FREE.finding(
        "high" if freed.is_certain else "medium",
        f"{words.who(facts)} used {subject} {state}.",
        [*evidence_of(freed), words.inside(facts)],
        advice,
        # The library only followed a pointer that the program's Python code had let dangle.
        [] if holder and (holder.fate or holder.released) else words.blamed(facts),
    )


def named(holder: Holder) -> str:
    return f"the {holder.type} `{holder.name}`" if holder.name else f"a temporary {holder.type}"


def evidence_of(freed: FreedMemory) -> list[str | None]:
    holder, place = freed.holder, f"{freed.address or 0:#x}"
    if freed.sign == "mark":
        sign = f"The bad pointer is {freed.where}, which marks a freed block."
    elif freed.sign == "listed" and holder:
        sign = f"{words.capital(named(holder))} still points to {place}, a block in {freed.where}."
    elif freed.sign == "listed":
        sign = f"The bad pointer was read from {place}, a block in {freed.where}."
    elif holder and holder.fate:
        sign = "The array does not keep its memory mapped, and nothing is mapped at the fault."
    elif holder:
        owner = f" It borrows that memory from a {holder.owner}." if holder.owner else ""
        sign = f"{words.capital(named(holder))} points to {place}, where nothing is mapped.{owner}"
    else:
        sign = (
            f"A structure in use points to {place}, where nothing is mapped. "
            "The data of a large block starts at such an address, and malloc unmaps one when it is freed."
        )
    released = holder.released if holder else None
    return [sign, released and f"The program had called `{released.call}` on it, at {released.place}."]
