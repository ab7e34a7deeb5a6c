import json
import random
import string

import harness
import pytest
from sample_reports import FAST, crash, library, native, python

from crashguard.report.redaction import redacted, redacted_text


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


def test_text_that_is_not_needed_is_left_out():
    values = ["'hunter2'", "[1, 'eu-north', b'p@ss']", "12"]
    locals = [{"name": "x", "type": "str", "shape": None, "value": value} for value in values]
    report = crash([python("f", "/srv/a.py", source="f('#1')  # was hunter2", locals=locals)])
    kept = ["python3", "-m", "train2", "--dtype", "float32", "--n=3", "data/v2017/a.csv", "t.py::test_a"]
    report["process"]["command"] = [*kept, "hunter2", "--as=hunter2", "-p", "fish"]
    report["process"]["parent"] = {"pid": 1, "command": ["sh", "-c", "echo fish | train"]}
    shared = harness.validated(redacted(report))
    assert shared["process"]["command"] == [*kept, "[removed]", "--as=[removed]", "-p", "[removed]"]
    assert shared["process"]["parent"]["command"] == ["sh"]
    [frame] = shared["threads"][0]["frames"]
    assert frame["source"] == "f('#1')"
    assert [each["value"] for each in frame["locals"]] == [
        "'[removed]'",
        "[1, 'eu-north', b'[removed]']",
        "12",
    ]
    assert redacted(shared) == shared


@pytest.mark.parametrize(
    "alphabet",
    [
        *("0123456789abcdef", string.ascii_lowercase + string.digits, string.ascii_letters),
        *(string.ascii_letters + string.digits + signs for signs in ("", "+/", "-_")),
    ],
)
def test_random_words_are_masked(alphabet):
    chance = random.Random(1)
    keys = ["".join(chance.choices(alphabet, k=chance.randrange(24, 65))) for _ in range(500)]
    message = redacted(crash(message=" ".join(keys)))["message"]
    assert sum(key[6:18] in message for key in keys) <= 3


@pytest.mark.parametrize(
    "text",
    [
        "no debug file for 68220ae2c65d65c1b6aaa12fa6765a6ec2f5f434",  # One of the report's libraries.
        "BuildId: 1f95d5498d283b79505861523e20b3db2afdf518, commit 571d98e01096d5c1c32420d229a6731a0a50d2a0",
        "_ZN3c104cuda9SetDeviceEab _RNvCs15kBYyAo9fc_7mycrate7example core::fmt::write::h0123456789abcdef",
        "undefined symbol: I422ToRGB565Matrix. Nothing defines I422ToRGB565Matrix",
        "at 0x00007f1b996cd00c and 00007f1b996cd00c, in cudaDeviceGetP2PAttribute",
        "/nix/store/9v5d40jyvmwgnq1nj8f19ji2rcc5dksd-glibc-2.37-45/lib/libc.so.6",
        "numpy.libs/libscipy_openblas64_-ff651d7f.so sm90_xmma_gemm_f16f16_f16f32_f32_tn_n",
        "2.6.0a0+git571d98e01096d5c1c32420d2 on GPU-3f72b9c1-08e4-3a7d-b6c5-d41e80a92f37",
    ],
)
def test_what_a_maintainer_needs_is_not_masked(text):
    assert redacted(crash(message=text))["message"] == text


def test_no_field_of_an_older_report_gives_a_token_away():
    token, key = "ghp_" + "a1B2" * 9, "9f8Kq2LmZx7Vb4Nw1Rt6Yc3H"
    local = {"name": f"seen['{key}']", "type": "str", "shape": None, "value": None}
    report = crash([python("f", f"https://{token}@example.org/a.py", locals=[local])], signature=f"of {key}")
    report["process"] |= {"role": f"worker {key}", "working_directory": f"/jobs/{key}"}
    report["findings"][0]["stacks"] = [{"title": f"thread {key}", "frames": []}]
    report["libraries"].append(library(f"/tmp/{token}/a.so"))
    text = json.dumps(harness.validated(redacted(report))) + redacted_text(f"with {key}", report)
    assert token not in text
    assert key not in text
