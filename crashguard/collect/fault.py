"""What the rules need to know of a fault, beyond the report."""

from __future__ import annotations

from crashguard.collect.scene import Scene
from crashguard.facts import Facts


def collect(facts: Facts, scene: Scene) -> None:
    pass
