import json
import re
from urllib.parse import parse_qs, urlsplit

import harness
import pytest
from sample_reports import FAST, SITE, crash, finding, hostile, library, native, python, store

from crashguard.share.trackers import MAX_LINK
from crashguard.symbols.packages import packages_of


def links(text):
    return re.findall(r"^  (https://\S+)$", text, re.M)


def test_a_title_a_body_and_two_links(cli, tmp_path):
    store(tmp_path, crash())
    text = cli("issue").stdout
    new, search = links(text)
    fields = parse_qs(urlsplit(new).query)
    assert new.startswith("https://github.com/grid/fastgrid/issues/new?")
    assert text.startswith(f"Title: {fields['title'][0]}\n\n{fields['body'][0]}")
    assert parse_qs(urlsplit(search).query) == {"q": ["is:issue grid_sum"]}
    assert "Likely owner: fastgrid 2.4.1" in text


def test_a_tracker_without_blank_issues_gets_the_title_through_its_templates(cli, tmp_path):
    store(tmp_path, crash())
    text = cli("issue").stdout
    [query] = re.findall(r" https://github.com/grid/fastgrid/issues/new/choose\?(\S+)$", text, re.M)
    assert parse_qs(query) == {"title": [text.splitlines()[0].removeprefix("Title: ")]}


def test_the_download_url_leads_to_a_tracker(cli, tmp_path):
    site = tmp_path / "site-packages"
    (info := site / "tiles-1.0.dist-info").mkdir(parents=True)
    (info / "RECORD").write_text("tiles/_core.so,,\n")
    (info / "METADATA").write_text(
        "Name: tiles\nVersion: 1.0\nHome-page: https://tiles.test\n"
        "Download-URL: https://github.com/maps/tiles/archive/v1.0.tar.gz\n"
    )
    path = str(site / "tiles/_core.so")
    for package in (None, packages_of([path], None)[path]):
        store(tmp_path, crash([native("cut", path)], libraries=[library(path) | {"package": package}]))
        assert links(cli("issue").stdout)[0].startswith("https://github.com/maps/tiles/issues/new?")
    assert "Download" in package["urls"]


@pytest.mark.parametrize("letter", ["x", "\N{SNAKE}", "\udcff"])
def test_the_link_fits_whatever_the_report_holds(cli, tmp_path, letter):
    text = letter * 900
    frames = [native(f"{n}{text}", FAST, file=text, line=1) for n in range(50)]
    cause = finding("bad-call", summary=text, advice=text, evidence=[text] * 9)
    store(tmp_path, crash(frames, signature=text, message=text, findings=[cause]))
    outcome = cli("issue")
    assert all(len(link) <= MAX_LINK for link in links(outcome.stdout))
    assert "paste the text above" in outcome.stdout


def test_a_clash_names_both_trackers(cli, tmp_path):
    other = library(f"{SITE}/tiles/libtiles.so", "tiles", "https://gitlab.com/maps/tiles")
    report = crash(findings=[finding("symbol-clash", [FAST, other["path"]])])
    report["libraries"].append(other)
    store(tmp_path, report)
    assert [urlsplit(link).netloc for link in links(cli("issue").stdout)] == ["github.com"] * 2 + [
        "gitlab.com"
    ] * 2


def test_the_victim_of_heap_corruption_gets_no_link(cli, tmp_path):
    store(tmp_path, crash(findings=[finding("heap-corruption")]))
    text = cli("issue").stdout
    assert links(text) == []
    assert re.search("owner is unknown.*crashguard why", text)


@pytest.mark.parametrize(
    "command",
    [
        "issue",
        "show --format markdown --all",
        "show --format html",
        "show --redact --all",
        "show --format json --redact",
    ],
)
def test_shared_forms_hold_nothing_private(cli, tmp_path, command):
    local = {"name": "password", "type": "str", "shape": None, "value": "'hunter1'"}
    caller = python("f", "/home/marisol/a.py", source="login(password='hunter2')", locals=[local])
    report = crash([native("grid_sum", FAST), caller], message="at https://bob:hunter3@gpu-box-7/db")
    report["process"]["command"] += ["--token", "hunter4"]
    report["annotations"] = {"api_key": "hunter5", "user": "marisol"}
    store(tmp_path, report)
    text = cli(*command.split()).stdout
    assert "grid_sum" in text
    assert not re.search("marisol|gpu-box|hunter", text)
    if "json" in command:
        harness.validated(json.loads(text))


def test_the_programs_text_cannot_act_on_the_terminal(cli, tmp_path):
    store(tmp_path, hostile())
    outcome = cli("issue")
    assert (outcome.returncode, outcome.stderr) == (0, "")
    assert all(line.isprintable() for line in outcome.stdout.split("\n"))
