import json

from sample_reports import crash, finding, hostile, store


def test_groups_have_counts_times_and_the_cause(cli, tmp_path):
    for day in (3, 1, 2):
        store(tmp_path, crash(time=f"2026-01-0{day}T10:00:00.000Z"))
    store(tmp_path, crash(fingerprint="1:ff", findings=[finding("bad-call", confidence="low")]))

    common, rare = json.loads(cli("list", "--group", "--format", "json").stdout)
    assert (common["count"], common["first_seen"][:10], common["last_seen"][:10]) == (
        3,
        "2026-01-01",
        "2026-01-03",
    )
    assert common["cause"] == "A null pointer was read."
    assert (rare["count"], rare["fingerprint"], rare["cause"]) == (1, "1:ff", None)

    text = cli("list", "--group").stdout
    assert "    3  2026-01-01 10:00:00  2026-01-03 10:00:00  1:0123456789abcdef" in text
    assert "A null pointer was read." in text


def test_a_listed_name_opens_the_report(cli, tmp_path):
    older = crash(time="2026-01-01T10:00:00.000Z")
    store(tmp_path, older)
    store(tmp_path, crash())
    name = cli("list").stdout.splitlines()[1].split()[0]
    assert json.loads(cli("show", name, "--format", "json").stdout) == older


def test_damaged_files_are_named_and_passed_over(cli, tmp_path):
    whole = store(tmp_path, crash()).read_text()
    damaged = {"cut.json": whole[:900], "empty.json": "", "odd.json": json.dumps(crash() | {"findings": [3]})}
    for name, content in damaged.items():
        (tmp_path / "reports" / name).write_text(content)
    outcome = cli("list", "--group", "--format", "json")
    assert outcome.returncode == 0
    assert [group["count"] for group in json.loads(outcome.stdout)] == [1]
    assert all(name in outcome.stderr for name in damaged)
    assert len(outcome.stderr.splitlines()) == 3


def test_an_empty_folder(cli):
    assert "no reports" in cli("list").stderr
    assert json.loads(cli("list", "--format", "json").stdout) == []


def test_the_programs_text_cannot_act_on_the_terminal(cli, tmp_path):
    store(tmp_path, hostile())
    for arguments, count in [((), 2), (("--group",), 4)]:
        lines = cli("list", *arguments).stdout.splitlines()
        assert len(lines) == count
        assert all(line.isprintable() for line in lines)
