import json

import harness
import pytest
from sample_reports import FAST, crash, library, native, python

from crashguard.report.redaction import redacted


def test_home_user_and_host_go_from_every_part():
    report = crash(
        message="marisol@gpu-box-7: cannot read /scratch/marisol_runs/x on GPU-BOX-7.lab.example",
        annotations={"id": "job of Marisol", "marisol": "x", "password": "hunter2"},
    )
    before = json.dumps(report)
    shared = harness.validated(redacted(report))
    text = json.dumps(shared).lower()
    assert not [private for private in ("marisol", "gpu-box", "lab.example", "hunter2") if private in text]
    assert shared["message"] == "[user]@[host]: cannot read /scratch/[user]_runs/x on [host]"
    assert shared["environment"]["LD_LIBRARY_PATH"] == "~/lib"
    assert json.dumps(report) == before
    assert redacted(shared) == shared


@pytest.mark.parametrize("user", ["root", "app", "high", "python", "fastgrid", "native"])
def test_a_user_name_that_is_also_a_word_leaves_code_alone(user):
    frames = [native("grid_sum", FAST), python("root", "/srv/app.py", source="root = app.root(high)")]
    process = {"user": user, "home": "/", "working_directory": f"/scratch/{user}/x"}
    shared = harness.validated(redacted(crash(frames, process=process)))
    assert shared["process"] == {"user": "[user]", "home": "/", "working_directory": "/scratch/[user]/x"}
    assert shared["threads"][0]["frames"][0]["library"].endswith(
        "/site-packages/fastgrid/" + FAST.split("/")[-1]
    )
    assert shared["threads"][0]["frames"][1]["function"] == "root"
    assert shared["threads"][0]["frames"][1]["file"] == "/srv/app.py"
    assert shared["findings"][0]["confidence"] == "high"


def test_a_longer_folder_name_is_not_the_home_folder():
    report = crash(message="/srv/ann /srv/ann/x /srv/annex/x", process={"home": "/srv/ann/"})
    assert redacted(report)["message"] == "~ ~/x /srv/annex/x"


def test_a_log_names_no_user_but_its_paths_do():
    report = crash(process={}, system={}, message="/data/marisol/x", libraries=[library(FAST)])
    assert "marisol" not in json.dumps(redacted(report))
