"""Keep count of the runs, and say when a change has been seen to cure the program."""

import enum
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from math import ceil
from os.path import basename

from crashguard.experiments import odds, progress
from crashguard.experiments.change import AS_IT_IS, Change
from crashguard.experiments.clues import Clues
from crashguard.experiments.narrowing import Group, narrowed
from crashguard.experiments.odds import Count
from crashguard.experiments.runner import Run, Runner
from crashguard.report.findings import FindingType
from crashguard.report.types import Finding, ReportData
from crashguard.report.words import clipped

MAX_FIRST_RUNS = 30  # In which the program must fail, and then fail again.
MAX_COUNTED_RUNS = 3
MAX_VISITS = 1_000
FAILURES_A_ROUND = 3  # That the runs in a row with a change would hold, if it did nothing.
MAX_RETURNS = 20
USUAL_RUNS = 15


class Outcome(enum.Enum):
    PASSED = enum.auto()
    SAME = enum.auto()  # The failure that is being looked into.
    UNCLEAR = enum.auto()  # It failed in another way, did not end, or never reached the place.


class Vanished(Exception):
    """The program no longer fails as it is."""


@dataclass
class Arm:
    """The runs with one change."""

    change: Change
    is_step: bool = False  # Only on the way to a smaller change.
    is_probe: bool = False  # Meant to make the failure clearer, so it says nothing of its rate.
    runs: list[Run] = field(default_factory=list)
    outcome: Outcome = Outcome.PASSED  # Of the last run.
    note: str = ""
    is_cure: bool = False
    hides: bool = False

    @property
    def count(self) -> Count:
        """As it is, only a native failure counts. With a change, any does."""
        failed = (run.report or (run.status and self.change is not AS_IT_IS) for run in self.runs)
        return Count(len(self.runs), sum(map(bool, failed)))


class Lab:
    clues: Clues  # Once the program has failed.

    def __init__(self, runner: Runner, tries_versions: bool) -> None:
        self.runner, self.tries_versions = runner, tries_versions
        self.plain = Arm(AS_IT_IS)
        self.arms: dict[str, Arm] = {}
        self.imports: list[list[str]] = []  # As runtime/trial.py notes them.
        self.is_damaged_at_shutdown = False  # As the guarded heap has shown.
        self._visits = 0  # How often a run must come to the place. 0: that cannot be counted.
        self._current = self.plain
        self._is_slow = False
        runner.on_look = self._on_look

    def run_as_it_is(self, *, is_observed: bool = False) -> Run:
        place = self.clues.place if is_observed else None
        run = self._run(self.plain, place and (*place, MAX_VISITS), logs_imports=is_observed)
        if run.report and not hasattr(self, "clues"):
            self.clues = Clues(run.report)
        return run

    def run_once(self, change: Change) -> Run:
        """For a tool that may bring out a failure that the program does not show as it is."""
        arm = self.arms[change.label] = Arm(change, is_probe=True)
        return self._run(arm, None)

    def observe(self) -> None:
        """See it fail again, and learn what it imports and how often it comes to the place."""
        for number in range(MAX_FIRST_RUNS):
            run = self.run_as_it_is(is_observed=number < MAX_COUNTED_RUNS)
            if number < MAX_COUNTED_RUNS:
                self.imports = [note for note in run.notes if note[0] in ("enter", "leave", "refused")]
                is_regular = self.plain.count.rate == 1 and len(self.clues.python_threads) == 1
                is_exact = is_regular and run.status is not None  # A pool starts workers again and again.
                self._visits = run.visits if is_exact else min(run.visits + self._visits, 1)
            if run.report:
                return

    @property
    def without(self) -> Count:
        """The runs as it is, and those with a change that turned out to do nothing."""
        idle = (arm for arm in self.arms.values() if arm.outcome is Outcome.SAME and not arm.is_probe)
        counts = [self.plain.count, *(arm.count for arm in idle)]
        return Count(sum(each.runs for each in counts), sum(each.failures for each in counts))

    def arm(self, change: Change) -> Arm:
        return self.arms.setdefault(change.label, Arm(change, is_step=True))

    def screen(self, change: Change, *, is_step: bool = False) -> Outcome:
        """A first look: as many runs as the failure would need to show itself."""
        arm = self.arm(change)
        arm.is_step &= is_step
        return self._extend(arm, odds.runs_to_see(self.without.rate))

    def probe(self, change: Change) -> Arm:
        """Run with a tool that may show more of the failure. None of them cures anything."""
        self.arm(change).is_probe = True
        if self.screen(change) is Outcome.PASSED and self.without.rate == 1:
            self.hides(change, "it saw nothing, and only hides the failure")
        return self.arm(change)

    def smallest(
        self, group: Group, change_for: Callable[[Group], Change], is_step: bool = False
    ) -> Group | None:
        """The fewest of the group whose change passes a first look."""
        outcome = self.screen(change_for(group), is_step=is_step)
        if outcome is Outcome.PASSED:
            self.arm(change_for(group)).note = "narrowed below" * (len(group) > 1)
            return narrowed(group, lambda part: self.screen(change_for(part), is_step=True) is Outcome.PASSED)
        if outcome is Outcome.SAME or len(group) == 1:
            return None
        halves = group[: len(group) // 2], group[len(group) // 2 :]  # The program needs one of them.
        return self.smallest(halves[0], change_for, True) or self.smallest(halves[1], change_for, True)

    def makes_it_go(self, change: Change) -> bool:
        """Whether it passes with the change beyond luck, and fails again without it.

        Runs with the change come several in a row, or a program that fails every other time would fool this.
        """
        arm, rounds = self.arm(change), 0
        outcome = self.screen(change)
        if outcome is Outcome.PASSED:
            arm.note = ""
        while outcome is Outcome.PASSED and not arm.is_cure:
            rounds += 1
            most = ceil(rounds * FAILURES_A_ROUND / self.without.rate)
            hoped = Count(self.without.runs + 2, self.without.failures + 2)
            more = range(most if rounds == 1 else len(arm.runs) + 1, most)
            enough = next((runs for runs in more if odds.rules_out_luck(hoped, runs, self._tried)), most)
            outcome = self._extend(arm, enough)
            if outcome is Outcome.PASSED:
                arm.is_cure = self._is_beyond_luck(arm)
        return arm.is_cure

    def hides(self, change: Change, how: str) -> None:
        arm = self.arm(change)
        arm.is_cure, arm.hides, arm.note = False, True, how

    def proof(self, change: Change) -> str:
        count = self.arm(change).count
        return f"It failed {count} runs with the change ({change.label}), and {self.without} without it."

    def confirmed(self, kind: FindingType, change: Change, otherwise: Finding) -> Finding:
        """The report's own finding of this type, if it has one, with the experiment as evidence."""
        found = (self.clues.finding(kind) or otherwise).copy()
        found["level"], found["confidence"] = "cause", "high"
        found["evidence"] = [self.proof(change), *found["evidence"]]
        return found

    def doubt(self, kind: FindingType, change: Change) -> None:
        """The change should have cured such a failure. Only firm evidence in the report outlives that."""
        if (found := self.clues.finding(kind)) and self.arm(change).outcome is Outcome.SAME:
            if found["confidence"] == "high":
                found["confidence"] = "medium"
                found["evidence"].insert(0, f"Against this, it still failed with {change.label}.")
            else:
                self.clues.report["findings"].remove(found)
            self.clues = Clues(self.clues.report)

    @property
    def _tried(self) -> int:
        return sum(not arm.is_probe for arm in self.arms.values())

    def _is_beyond_luck(self, arm: Arm) -> bool:
        """Runs that fail are often much quicker than those that do not, and then the cheaper evidence."""
        spent, allowed = 0.0, sum(run.seconds for run in arm.runs) / 4
        for returns in range(1, MAX_RETURNS + 1):
            spent += self._see_it_return(arm)
            if odds.rules_out_luck(self.without, len(arm.runs), self._tried):
                return True
            if returns >= 2 and spent > allowed:
                break
        return False

    def _see_it_return(self, arm: Arm) -> float:
        """Returns the seconds that this took."""
        without, spent = self.without, 0.0
        for _ in range(odds.runs_to_see(without.failures / (without.runs + 2), odds.FALSE_CURES)):
            run = self.run_as_it_is()
            spent += run.seconds
            if run.report:
                return spent
        arm.note = "but then it no longer failed without the change either"
        raise Vanished

    def _extend(self, arm: Arm, runs: int) -> Outcome:
        while arm.outcome is Outcome.PASSED and len(arm.runs) < runs:
            # Counting slows the program and stirs its heap, so most runs go without.
            place = self.clues.place if self._visits and self._shortfall(arm) else None
            run = self._run(arm, place and (*place, self._visits))
            if (arm.change.code or arm.change.options) and ["started"] not in run.notes:
                arm.outcome, arm.note = Outcome.UNCLEAR, "but no Python with crashguard made the change"
            elif run.report and self._is_same(run.report):
                arm.outcome = Outcome.SAME
            elif run.report or run.status:
                how = run.report["signature"] if run.report else _ordinary_ending(run)
                arm.outcome, arm.note = Outcome.UNCLEAR, f"in another way: {clipped(how, 60)}"
            elif run.status is None:
                arm.outcome, arm.note = Outcome.UNCLEAR, f"but it had not ended after {run.seconds:.0f} s"
        if arm.outcome is Outcome.PASSED and (shortfall := self._shortfall(arm)):
            arm.outcome, arm.note = Outcome.UNCLEAR, f"but it {shortfall}"
        return arm.outcome

    def _is_same(self, report: ReportData) -> bool:
        known = [run.report for run in self.plain.runs if run.report]
        if report["kind"] not in (each["kind"] for each in known):
            return False
        if report["fingerprint"] in (fingerprints := {each["fingerprint"] for each in known}):
            return True
        if report["kind"] != "crash":
            return report["kind"] == "hang"
        return len(fingerprints) > 1 or self.clues.may_be_damage or Clues(report).place == self.clues.place

    def _shortfall(self, arm: Arm) -> str | None:
        """How its runs stopped short of the failure, unless one went that far."""
        if arm.is_probe or arm.change.acts_at_end:
            return None
        if self._visits and (place := self.clues.place):
            visits = max((run.visits for run in arm.runs), default=0)
            where = f"{basename(place[0])}:{place[1]}"
            if visits < self._visits:
                return f"came to {where} less often" if visits else f"never reached {where}"
        elif self.clues.kind != "hang" and all(run.seconds < min(self._lifetimes()) / 2 for run in arm.runs):
            return "ended well before the time of the failure"
        return None

    def _lifetimes(self) -> list[float]:
        return [run.report["process"].get("uptime") or run.seconds for run in self.plain.runs if run.report]

    def _run(self, arm: Arm, count: tuple[str, int, int] | None, logs_imports: bool = False) -> Run:
        if not (arm.runs or arm.is_step or arm is self.plain or progress.is_live()):
            progress.say(f"trying: {arm.change.label}")
        self._current = arm
        # A run that is cured goes on past the failure, for who knows how long.
        longest = max((run.seconds for run in self.plain.runs), default=self.runner.budget)
        run = self.runner.run(arm.change, max(self.runner.budget / 5, 10 * longest), count, logs_imports)
        arm.runs.append(run)
        return run

    def _on_look(self, seconds: float) -> None:
        budget, arm = self.runner.budget, self._current
        if arm is self.plain and not self._is_slow and seconds > budget / USUAL_RUNS:
            self._is_slow = True
            progress.say(
                f"one run takes over {seconds:.1f} s, and an answer takes about {USUAL_RUNS}, "
                f"so {budget:g} s may be too little: give a larger --budget, or a shorter program"
            )
        progress.show(f"[{self.runner.seconds_left:.0f} s left] run {len(arm.runs) + 1}: {arm.change.label}")


def _ordinary_ending(run: Run) -> str:
    """Only an exception's type, since its message may quote anything."""
    raised = re.findall(r"^([\w.]+(?:Error|Exception))\b", run.output, re.MULTILINE)
    return raised[-1] if raised else f"exit status {run.status}"
