"""What an experiment does to a run, and what it concludes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from crashguard.report.types import Cure, Finding, ReportData

# An experiment's rank: the lowest goes first.
CONFIRMS, LIKELY, POSSIBLE, BLIND, LAST = 0, 10, 20, 30, 40


@dataclass(frozen=True)
class Change:
    label: str
    variables: Mapping[str, str | None] = field(default_factory=dict)  # None unsets one.
    code: str = ""  # Run as each Python starts, with runtime/trial.py as `trial`.
    stack_bytes: int | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # Those of `crashguard run`.
    acts_at_end: bool = False  # So it cannot keep the program from getting there.

    def under(self, other: "Change") -> "Change":
        return replace(
            self,
            label=f"{self.label}, {other.label}",
            variables={**self.variables, **other.variables},
            options={**self.options, **other.options},
        )


AS_IT_IS = Change("as it is")


class Verdict(NamedTuple):
    finding: Finding
    cure: Cure | None = None  # Only one that was seen to work.
    report: ReportData | None = None  # One that shows more than that of the program as it is.
    is_final: bool = True  # If not, it stands unless a later experiment finds a deeper cause.
