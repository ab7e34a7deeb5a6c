"""Report files that crashguard would not have written."""

import json
import random
import re

import harness
import pytest
from sample_reports import crash, store

import crashguard
from crashguard.report import json_limits
from crashguard.report.encoding import encode_report
from crashguard.report.times import in_utc

START = encode_report(crash())[:-1]
EXCESSES = {
    "32 levels": lambda: f'{START},"more":{"[" * 900}{"]" * 900}}}',
    "500,000 values": lambda: f'{START},"more":[{"{}," * 10_300_000}{{}}]}}',
}
UNDER_1_GB = ["sh", "-c", 'ulimit -v 1000000; exec "$@"', "sh", *harness.COMMAND]


@pytest.fixture(scope="module", params=EXCESSES)
def excessive(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("odd") / "report.json"
    path.write_text(EXCESSES[request.param]())
    yield path, request.param
    path.unlink()


@pytest.mark.parametrize("command", ["show", "issue", "send", "symbolize", "explain", "list --dir"])
def test_each_command_names_the_limit(excessive, tmp_path, command):
    path, limit = excessive
    is_list = command.startswith("list")
    words = [*UNDER_1_GB, *command.split(), path.parent if is_list else path]
    outcome = harness.run(words, tmp_path, {"SENTRY_DSN": "never read"})
    assert outcome.returncode == (0 if is_list else 2)
    assert limit in outcome.stderr.splitlines()[0]


def test_load_names_the_limit(excessive):
    path, limit = excessive
    with pytest.raises(ValueError, match=limit):
        crashguard.load(path)


def test_a_number_too_large_to_print_is_refused(cli, tmp_path):
    store(tmp_path, crash(process={"uptime": 10**400}))
    assert "process.uptime is over 64 bits" in cli("show", "--all").stderr


def test_marks_inside_texts_count_for_nothing(monkeypatch):
    chance = random.Random(1)

    def text():
        return "".join(chance.choices('"\\[]{},: é\n', k=chance.randrange(6)))

    def grown(room):
        """A value, its depth, and the count of the values inside it."""
        if not room or chance.random() < 0.3:
            return text(), 0, 0
        values, depths, counts = zip(*(grown(room - 1) for _ in range(chance.randint(1, 3))), strict=True)
        value = values if chance.random() < 0.5 else {f"{text()}{n}": v for n, v in enumerate(values)}
        return value, max(depths) + 1, sum(counts) + len(values)

    for _ in range(500):
        value, depth, count = grown(5)
        document = json.dumps(value, ensure_ascii=chance.random() < 0.5, indent=chance.choice([None, 1]))
        for less_depth, less_count in ((0, 0), (1, 0), (0, 1)) if depth else ():
            monkeypatch.setattr(json_limits, "MAX_DEPTH", depth - less_depth)
            monkeypatch.setattr(json_limits, "MAX_VALUES", count - less_count)
            assert bool(json_limits.exceeded_limit(document)) == bool(less_depth or less_count), document


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        ("2026-01-01T01:30:00.123456789+05:30", "2025-12-31T20:00:00.123456789Z"),
        ("2026-01-01 20:00:00-0800", "2026-01-02T04:00:00.000Z"),
        ("2026-01-01T20:00-03", "2026-01-01T23:00:00.000Z"),
        ("2026-01-01T20:00:00,5", "2026-01-01T20:00:00.5Z"),
        ("0001-01-01T00:00:00+01:00", None),
        ("2026-13-01T00:00:00+01:00", None),
        ("noon", None),
    ],
)
def test_the_forms_of_a_time(time, expected):
    assert in_utc(time) == (expected or time)


@pytest.mark.parametrize("view", ["--all", "--format=markdown", "--format=html", "--format=json"])
def test_a_time_with_an_offset_is_shown_in_utc(cli, tmp_path, view):
    time = "2026-03-01T09:41:07.000+09:00"
    load = {"time": time, "name": "a.so", "requester": None, "tried": [], "outcome": "loaded", "path": None}
    path = store(tmp_path, crash(time=time, breadcrumbs=[{"time": time, "text": "x"}], loader_history=[load]))
    assert path.name.startswith("20260301T004107-")
    assert set(re.findall(r"\d\d:41:07", cli("show", view).stdout)) == {"00:41:07"}


def test_list_orders_by_the_moment(cli, tmp_path):
    times = ["2026-03-01T09:00:00+09:00", "2026-03-01T01:00:00Z", "2026-02-28T20:00:00.5-05:00"]
    for time in reversed(times):
        store(tmp_path, crash(time=time, signature=str(times.index(time))))
    rows = [line.split()[1:] for line in cli("list").stdout.splitlines()[1:]]
    assert [(row[1], row[-1]) for row in rows] == [("00:00:00", "0"), ("01:00:00", "1"), ("01:00:00", "2")]


def test_text_that_is_no_time_is_not_called_utc(cli, tmp_path):
    store(tmp_path, crash(time="03/01/2026 09:41 JST"))
    text = cli("show", "--all").stdout
    assert "09:41 JST" in text
    assert "UTC" not in text
