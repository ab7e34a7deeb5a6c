import re
from typing import get_args

from harness import ROOT

from crashguard.report.findings import BY_ID
from crashguard.report.types import Evidence


def test_every_kind_of_evidence_bears_on_some_finding():
    assert set().union(*(each.rests_on for each in BY_ID.values())) == set(get_args(Evidence))


def test_the_manual_names_every_finding():
    assert BY_ID.keys() <= set(re.findall(r"`([a-z-]+)`", (ROOT / "docs" / "causes.md").read_text()))
