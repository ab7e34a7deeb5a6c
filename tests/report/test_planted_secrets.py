import json
import urllib.parse

import harness
import pytest
from planted_secrets import Planted, leaks

SHARING = ["issue", "show --format markdown --all", "show --format html", "show --redact --all"]


@pytest.mark.parametrize("seed", [1, 2])
def test_no_planted_secret_gets_out(python, cli, tmp_path, seed):
    planted = Planted(seed)
    (tmp_path / "plan.json").write_text(json.dumps(planted.plan))
    outcome = python(planted.script, *planted.arguments, env=planted.env)

    stored = json.dumps(outcome.report)
    assert leaks(planted.named, stored) == []
    assert len(leaks(planted.bare, stored)) == len(planted.bare)  # So the next checks mean something.
    for command in SHARING:
        text = urllib.parse.unquote(cli(*command.split()).stdout)
        assert "__assert_fail" in text
        assert leaks(planted.bare, text) == []
    shared = harness.validated(json.loads(cli("show", "--format", "json", "--redact").stdout))
    assert leaks(planted.bare, json.dumps(shared)) == []
    assert [each["build_id"] for each in shared["libraries"]] == [
        each["build_id"] for each in outcome.report["libraries"]
    ]


def test_an_item_is_named_by_the_one_before_it(python):
    script = """
        import crashguard, os
        crashguard.install(locals="values")
        def work(words): os.abort() or words[9] or words[10]
        work([*"abcdefgh", "--token", "plum" + "kettle".lower(), "in.txt"])
    """
    report = python(script).report
    assert "plumkettle" not in json.dumps(report)
    assert "'in.txt'" in json.dumps([frame.get("locals") for frame in report["threads"][0]["frames"]])


def test_a_note_is_cut_between_words(python):
    script = """
        import crashguard, os
        crashguard.install()
        crashguard.breadcrumb("step " * 196 + "me:plumkettleplumkettle@tcp(db)/x")
        os.abort()
    """
    assert python(script).report["breadcrumbs"][0]["text"] == "step " * 196 + "..."
