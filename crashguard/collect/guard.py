"""What the guarded heap knows of a bad access."""

from __future__ import annotations

from crashguard.facts import Facts
from crashguard.target.scene import Scene


def collect(facts: Facts, scene: Scene) -> None:
    if facts.report["kind"] != "crash":
        return
    for module in scene.modules:
        if "/libcrashguard_guard." in module.path:
            from crashguard.collect.guard_state import examine

            return examine(facts, scene, module)
