"""crashguard symbolize on a report from another machine."""

import json
import shutil

import pytest
from symbols.samples import FULL_CHAIN, build_chain, build_id, chain_report, places, split


@pytest.fixture
def report(chain, tmp_path):
    """The user's report. The library itself has become the maintainer's unstripped build."""
    data = chain_report(chain) | {"fingerprint": "1:abc", "later_key": [1]}
    (tmp_path / "build/deep").mkdir(parents=True)
    chain.rename(tmp_path / "build/deep/renamed.so")
    path = tmp_path / "report.json"
    path.write_text(json.dumps(data, indent=2))
    return path


@pytest.mark.parametrize("given", ["build", "build/deep/renamed.so"])
def test_an_unstripped_build_is_found_by_its_build_id(cli, report, tmp_path, given):
    stripped = shutil.copy(tmp_path / "build/deep/renamed.so", tmp_path / "build/a-stripped.so")
    split(stripped, tmp_path / "unused.debug", link=False)
    (tmp_path / "build/notes.txt").write_text("not ELF")
    (tmp_path / "build/loop").symlink_to(".")
    report.chmod(0o664)

    outcome = cli("symbolize", "report.json", "--debug-dir", given)

    assert (outcome.returncode, outcome.stderr) == (0, "")
    assert outcome.stdout == "report.json: added 1 name, 1 line, 2 inlined calls, 3 source lines.\n"
    improved = json.loads(report.read_text())
    assert places(improved) == FULL_CHAIN
    assert (improved["fingerprint"], improved["later_key"], improved["problems"]) == ("1:abc", [1], [])
    assert report.stat().st_mode & 0o777 == 0o664


def test_a_second_run_with_less_takes_nothing_away(cli, report):
    cli("symbolize", "report.json", "--debug-dir", "build")
    improved = report.read_bytes()
    assert cli("symbolize", "report.json").stdout == "report.json: nothing to add.\n"
    assert report.read_bytes() == improved


def test_it_says_what_is_missing_and_why_a_namesake_does_not_fit(cli, report, tmp_path):
    original = report.read_bytes()
    other = build_chain(tmp_path / "other/libchain.so", "-Dhelper=renamed")

    outcome = cli("symbolize", "report.json", "--debug-dir", "other")

    identity = json.loads(original)["libraries"][0]["build_id"]
    assert f"libchain.so (1 frame, 1 without a name; build id {identity})" in outcome.stdout
    assert f"other/libchain.so is of another build: its build id is {build_id(other)}" in outcome.stdout
    assert report.read_bytes() == original


def test_a_link_to_a_report_stays_a_link(cli, report, tmp_path):
    (tmp_path / "latest.json").symlink_to(report)
    cli("symbolize", "latest.json", "--debug-dir", "build")
    assert (tmp_path / "latest.json").is_symlink()
    assert places(json.loads(report.read_text())) == FULL_CHAIN


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent.json", "absent.json: No such file"),
        ("build/deep/renamed.so", "is not a crashguard report"),
        ("/dev/null", "is not a regular file"),
        ("report.json --debug-dir typo", "--debug-dir typo does not exist"),
        ("report.json --sysroot report.json", "is not a folder"),
        ("report.json --debuginfod", "needs DEBUGINFOD_URLS"),
    ],
)
def test_bad_input_is_one_line(cli, report, arguments, cause):
    outcome = cli("symbolize", *arguments.split(), env={"DEBUGINFOD_URLS": None})
    assert outcome.returncode == 2
    [line] = outcome.stderr.splitlines()
    assert cause in line
