"""What the guarded heap knows of a bad access."""

from __future__ import annotations

from crashguard.collect.scene import Scene
from crashguard.facts import Facts


def collect(facts: Facts, scene: Scene) -> None:
    pass
