"""Each crash of the cases, read from its core file, beside the handler's report of it."""

import dataclasses
import json
import shutil
import sys

import harness
import pytest
from cases import runner
from fixtures.outside import core_of

CASES = [
    case
    for case in runner.cases_in("everyday", "causes", "hostile")
    if case.holds_under("install") and case.status < 0
    if case.path.parent.name != "hostile"
    or case.name.startswith(("faulthandler", "overflow", "null", "smash"))
]
IN_NO_CORE = {"RLIMIT_AS"}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, case_libraries, tmp_path):
    seen = runner.run_case(case, "install", case_libraries, tmp_path / "handler").report
    shutil.copytree(case_libraries, tmp_path, dirs_exist_ok=True, symlinks=True)
    (tmp_path / case.path.name).write_text(case.text)
    core = core_of([sys.executable, tmp_path / case.path.name], tmp_path, case.want.get("env"))

    outcome = harness.run(
        [*harness.COMMAND, "core", "--format", "json", core], tmp_path, case.want.get("env")
    )

    core.unlink()
    report = outcome.report
    evidence = [text for text in case.want.get("evidence", []) if text not in IN_NO_CORE]
    case = dataclasses.replace(case, want=case.want | {"evidence": evidence})
    assert report == json.loads(outcome.stdout) and report["origin"] == "core"
    for check in (runner.assert_ending, runner.assert_stacks, runner.assert_cause):
        check(case, report)
    assert (report["signature"], report["fingerprint"]) == (seen["signature"], seen["fingerprint"])
