"""Facts about the dynamic loader's work."""

from __future__ import annotations

from crashguard.collect.scene import Scene
from crashguard.facts import Facts


def collect(facts: Facts, scene: Scene) -> None:
    facts.loader.variables = scene.details.get("initial_variables", {})
