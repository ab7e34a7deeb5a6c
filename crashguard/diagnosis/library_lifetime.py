"""A library that was overwritten or unloaded while the program still used it."""

from __future__ import annotations

from os.path import basename

from crashguard.diagnosis import loader_words as words
from crashguard.facts import Facts
from crashguard.facts.loader import ChangedLibrary
from crashguard.report.findings import CONFIDENCES, LIBRARY_CHANGED, LIBRARY_UNLOADED
from crashguard.report.roles import is_loader, is_significant
from crashguard.report.types import Confidence, Finding

_SIGNS = {
    "cut": "The file is now shorter than what is mapped of it.",
    "reset": "The addresses that the loader had filled in are gone from its memory.",
    "rewritten": "Its memory no longer holds the tables that the loader read.",
}


def library_changed(facts: Facts) -> Finding | None:
    if not facts.loader.changed or facts.signal_code in ("SI_USER", "SI_QUEUE"):
        return None
    changed = min(facts.loader.changed, key=lambda each: CONFIDENCES.index(_tie(each, facts)[0]))
    confidence, tie = _tie(changed, facts)
    others = [basename(each.path) for each in facts.loader.changed if each is not changed]
    return LIBRARY_CHANGED.finding(
        confidence,
        f"{words.short(changed.path, facts)} was overwritten on disk while it was loaded.",
        [
            f"{changed.path} was written {max(changed.seconds_before, 0):.1f} s before the crash, "
            f"and holds {changed.file_size:,} bytes.",
            _SIGNS[changed.sign],
            tie,
            f"So were {words.some(others)}." if others else None,
        ],
        "Restart the program. Replace a library by writing a new file and renaming it, as `install` and `mv` "
        "do: `cp` writes into the file that running programs have mapped.",
    )


def _tie(changed: ChangedLibrary, facts: Facts) -> tuple[Confidence, str]:
    region = facts.maps.containing(facts.fault_address or 0)
    if region and region.path == changed.path:
        return "high", "The fault address lies in it."
    frames = facts.native_run
    if on_stack := [frame for frame in frames if frame["library"] == changed.path]:
        only_scanned = all(frame["trust"] == "scan" for frame in on_stack)
        return "medium" if only_scanned else "high", "It is on the crashed stack."
    if any(is_loader(frame["library"]) for frame in frames[:2]):  # In it, or in one call such as strcmp.
        return "medium", "The crash is in the loader, which reads the tables of every library."
    if frames and not frames[0]["library"]:
        return "medium", "The program jumped to where no code is, as a call through its lost addresses does."
    return "low", "It is not on the crashed stack."


def library_unloaded(facts: Facts) -> Finding | None:
    unloaded, address = facts.loader.unloaded, facts.fault_address
    if unloaded is None or address is None:
        return None
    was_call = facts.program_counter == address
    region = facts.maps.containing(address)
    if region and not was_call:
        return None  # The place has been reused, so the pointer may well be a newer one.
    what = unloaded.function or ("code" if was_call else "data")
    user = next((frame for frame in facts.native_run if is_significant(frame, facts.report)), None)
    holder = user["library"] if user else None
    who = words.short(holder, facts) if holder else "The program"
    return LIBRARY_UNLOADED.finding(
        "medium" if region else "high",
        f"{who} {'called' if was_call else 'used'} {what} "
        f"in {words.short(unloaded.path, facts)}, which dlclose had removed.",
        [
            f"{address:#x} was at offset {unloaded.offset:#x} of {unloaded.path}.",
            f"That library was unloaded {unloaded.seconds_before:.2f} s before the crash.",
        ],
        "Drop every callback, thread and pointer that leads into the library before closing it. "
        f"To keep it, open it with RTLD_NODELETE or start with `{words.preload(unloaded.path, facts)}`.",
        [unloaded.path, holder],
    )
