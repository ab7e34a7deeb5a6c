"""What the guarded heap knows of a bad access."""

from __future__ import annotations

from crashguard.facts import Facts
from crashguard.target.process import Target


def collect(facts: Facts, target: Target) -> None:
    if facts.report["kind"] != "crash":
        return
    for module in target.modules:
        if "/libcrashguard_guard." in module.path:
            from crashguard.collect.guard_state import examine

            return examine(facts, target, module)
