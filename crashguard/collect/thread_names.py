"""The names that `threading` has for the threads."""

from __future__ import annotations

from crashguard.collect.scene import Scene
from crashguard.facts import Facts


def collect(facts: Facts, scene: Scene) -> None:
    pass
