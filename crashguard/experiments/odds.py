"""Whether a series of good runs could be luck."""

from math import ceil, comb, log
from typing import NamedTuple

FALSE_CURES = 0.002  # Shared among the changes that have been tried.
MANY_LOOKS = 20
MISSED = 0.05  # How often a change that does nothing may pass a first look.


class Count(NamedTuple):
    runs: int
    failures: int

    def __str__(self) -> str:
        return f"{self.failures} of {self.runs}"

    @property
    def rate(self) -> float:
        return self.failures / self.runs


def luck(without: Count, good_runs: int) -> float:
    """Fisher's exact test, one-sided: the chance that no failure falls among the runs with a change."""
    total = without.runs + good_runs
    return comb(total - without.failures, good_runs) / comb(total, good_runs)


def rules_out_luck(without: Count, good_runs: int, changes_tried: int) -> bool:
    """With Bonferroni's correction. A failure that comes and goes is tested after many rounds, not two."""
    looks = 1 if without.rate == 1 else MANY_LOOKS
    return luck(without, good_runs) * changes_tried * looks <= FALSE_CURES


def runs_to_see(rate: float, missed: float = MISSED) -> int:
    """After so many runs, a failure of this rate has shown itself."""
    return 1 if rate >= 1 else ceil(log(missed) / log(1 - rate))
