"""The rules for a cure, against seeded series of runs: too many to make with real processes."""

import contextlib
import random

import pytest
from sample_reports import crash

from crashguard.experiments.change import Change
from crashguard.experiments.lab import Lab, Vanished
from crashguard.experiments.runner import Run

REPORT = crash()


class Dice:
    budget = 300

    def __init__(self, seed, rate, cure):
        self._chance, self._rate, self._cure = random.Random(seed), rate, cure

    def run(self, change, *_):
        fails = self._chance.random() < self._rate and change.label != self._cure
        return Run(-11 if fails else 0, 1e6, REPORT if fails else None, "", [], 1)


def cure_found(seed, rate, cure):
    lab = Lab(Dice(seed, rate, cure), tries_versions=False)
    while not lab.run_as_it_is().report:
        pass
    lab.observe()
    with contextlib.suppress(Vanished):
        return next((label for label in "abcdefghijkl" if lab.makes_it_go(Change(label))), None)
    return None


@pytest.mark.parametrize("rate", [0.1, 0.3, 0.5, 0.8])
def test_luck_is_seldom_taken_for_a_cure_and_a_true_one_is_found(rate):
    assert sum(cure_found(seed, rate, None) is not None for seed in range(200)) == 0
    assert sum(cure_found(seed, rate, "f") == "f" for seed in range(50)) >= 45
