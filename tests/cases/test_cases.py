import pytest
from cases import runner

CASES = runner.cases_in("everyday", "hostile", "causes")
STARTED_BY_THE_PTH_FILE = ("null_read", "worker_thread", "faulthandler_enabled_later", "forked_child")


def runs():
    for case in CASES:
        for way in runner.WAYS:
            if case.holds_under(way) and (way in ("install", "run") or case.name in STARTED_BY_THE_PTH_FILE):
                yield pytest.param(case, way, id=f"{case.name}-{way}")


@pytest.mark.parametrize(("case", "way"), list(runs()))
def test_case(case, way, case_libraries, tmp_path):
    runner.assert_holds(case, runner.run_case(case, way, case_libraries, tmp_path))
