"""What the process said as it died."""

from __future__ import annotations

from crashguard.collect.record import text_of
from crashguard.collect.scene import Scene
from crashguard.facts import Facts
from crashguard.symbols.demangle import demangle


def collect(facts: Facts, scene: Scene) -> None:
    if isinstance(message := scene.details.get("message"), str):
        facts.report["message"] = message
    if facts.signal_name != "SIGABRT" or not (record := scene.record):
        return
    if mangled := text_of(record.blob("exception type")):
        facts.exception_type = demangle(f"_ZTS{mangled}").removeprefix("typeinfo name for ")
        facts.report["message"] = ": ".join(
            filter(None, (facts.exception_type, text_of(record.blob("exception text"))))
        )
    if text := text_of(record.blob("abort")).strip():
        facts.report["message"] = text
