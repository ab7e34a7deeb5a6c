"""One file for each experiment. Any that is put here is used."""

import importlib
import pkgutil
from typing import Protocol, cast

from crashguard.experiments.change import Verdict
from crashguard.experiments.lab import Lab


class Experiment(Protocol):
    def rank(self, lab: Lab) -> int | None:
        """How soon to try it, by the ranks in change.py. None if it has no bearing on this failure."""

    def run(self, lab: Lab) -> Verdict | None: ...


def every_experiment() -> list[Experiment]:
    names = (each.name for each in pkgutil.iter_modules(__path__) if not each.name.startswith("_"))
    return [cast(Experiment, importlib.import_module(f"{__name__}.{name}")) for name in names]
