"""Real crashes group as they should."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from cases import runner

RUNS = 3  # benchmarks/soak.py makes thousands.
SAME_FUNCTION = {"null_read", "callback", "gil_held", "worker_thread", "crash_as_main_finishes"}


@pytest.fixture
def fingerprints(case_libraries, tmp_path):
    def of(case):
        folders = [tmp_path / f"{case.name}-{number}" for number in range(RUNS)]
        return {runner.run_case(case, "install", case_libraries, f).report["fingerprint"] for f in folders}

    cases = [case for case in runner.cases_in("everyday") if case.want.get("reports", 1)]
    with ThreadPoolExecutor(2) as pool:
        return dict(zip((case.name for case in cases), pool.map(of, cases), strict=True))


def test_one_fingerprint_for_each_bug_in_any_folder(fingerprints):
    assert [name for name, seen in fingerprints.items() if len(seen) != 1] == []
    distinct = [seen for name, seen in fingerprints.items() if name not in SAME_FUNCTION - {"null_read"}]
    assert len(set().union(*distinct)) == len(distinct)
