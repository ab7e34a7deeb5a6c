import fcntl
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sample_reports import crash

from crashguard.report.encoding import encode_report
from crashguard.store import retention
from crashguard.store.retention import group_of

REPORT = crash()


def put(folder, number, fingerprint="1:aa", suffix="json", **more):
    path = folder / f"20200101T{number:06}-41-0123abcd.{suffix}"
    path.write_text(encode_report(REPORT | {"fingerprint": fingerprint} | more))
    return path


def strangers(folder):
    (folder / "20190101T000001-1-00000000.json").mkdir()
    (folder / "20190101T000002-1-00000000.json").symlink_to(put(folder, 0).rename(folder / "kept.json"))
    for name in ("20190101T000003-1-00000000.json", "notes.json", "photo.raw"):
        (folder / name).write_text('{"mine": true}')
    return set(folder.iterdir())


@pytest.fixture
def small_cap(monkeypatch):
    monkeypatch.setattr(retention, "MAX_FILES", 10)


def test_a_crash_loop_keeps_the_first_of_each_fingerprint_and_the_newest(tmp_path):
    others = strangers(tmp_path)
    paths = [
        put(tmp_path, n, "1:rare" if n == 5 else "1:aa", message="x" * 9000 * (n == 5)) for n in range(1100)
    ]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda path: retention.enforce_cap(tmp_path, path), paths[-3:]))
    left = set(tmp_path.iterdir())
    assert {paths[0], paths[5], *paths[-890:], *others} <= left
    assert len(left - others) <= retention.MAX_FILES


def test_the_cap_wins_when_every_fingerprint_is_new(tmp_path, small_cap):
    paths = [put(tmp_path, n, f"1:{n}") for n in range(15)]
    retention.enforce_cap(tmp_path, paths[0])
    assert set(tmp_path.iterdir()) == {paths[0], *paths[6:]}


def test_size_counts_too(tmp_path, monkeypatch):
    monkeypatch.setattr(retention, "MAX_BYTES", 350_000)
    paths = [put(tmp_path, n, message="x" * 100_000) for n in range(6)]
    retention.enforce_cap(tmp_path, paths[-1])
    assert set(tmp_path.iterdir()) == {paths[0], *paths[-2:]}


def test_raw_records_are_capped_unless_they_are_being_written(tmp_path, small_cap):
    paths = [put(tmp_path, n, suffix="raw") for n in range(20)]
    with open(paths[3]) as record:
        fcntl.flock(record, fcntl.LOCK_EX)
        retention.enforce_cap(tmp_path, paths[-1])
    assert set(tmp_path.iterdir()) == {paths[0], paths[3], *paths[13:]}


class TimeIsUp(BaseException):
    pass


def with_time_for(reads, monkeypatch):
    """Stop the work as the reporter's timer would, but after a count of files rather than of seconds."""
    left = iter(range(reads))

    def counted(*arguments):
        if next(left, None) is None:
            raise TimeIsUp
        return group_of(*arguments)

    monkeypatch.setattr(retention, "group_of", counted)


@pytest.mark.parametrize("fingerprints", [1, 3, 500])
def test_each_attempt_that_is_cut_short_gains_on_the_crashes(tmp_path, small_cap, monkeypatch, fingerprints):
    paths = [put(tmp_path, n, f"1:{n % fingerprints}") for n in range(500)]
    for _ in range(5):
        before = len(list(tmp_path.iterdir()))
        with_time_for(10, monkeypatch)
        with pytest.raises(TimeIsUp):
            retention.enforce_cap(tmp_path, paths[-1])
        assert len(list(tmp_path.iterdir())) <= before - 2
    assert all(path.exists() for path in (*paths[: min(fingerprints, 3)], *paths[-10:]))


def test_a_folder_over_its_size_shrinks_before_all_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(retention, "MAX_BYTES", 10_000)
    paths = [put(tmp_path, n) for n in range(50)]
    with_time_for(3, monkeypatch)
    with pytest.raises(TimeIsUp):
        retention.enforce_cap(tmp_path, paths[-1])
    assert set(tmp_path.iterdir()) == {paths[0], *paths[3:]}


def test_of_very_many_fingerprints_the_newest_stay(tmp_path, small_cap):
    paths = [put(tmp_path, n, f"1:{n}") for n in range(300)]
    retention.enforce_cap(tmp_path, paths[-1])
    assert set(tmp_path.iterdir()) == set(paths[-10:])


def test_a_draft_goes_once_its_writer_is_gone(tmp_path):
    stale, stalled, fresh = (
        put(tmp_path, n).rename(tmp_path / f".20200101T{n:06}-41-0123abcd.json.0123abcd.tmp")
        for n in range(3)
    )
    for draft in (stale, stalled):
        os.utime(draft, (time.time() - 60,) * 2)
    raw = put(tmp_path, 1, suffix="raw")
    with open(raw) as record:
        fcntl.flock(record, fcntl.LOCK_EX)
        retention.enforce_cap(tmp_path, raw)
    assert set(tmp_path.iterdir()) == {raw, stalled, fresh}


def test_prune_deletes_old_files_of_crashguards_alone(cli, tmp_path):
    folder = tmp_path / "reports"
    folder.mkdir()
    others = strangers(folder)
    old, new = put(folder, 1), put(folder, 2).rename(folder / "29990101T000000-41-0123abcd.json")
    draft = put(folder, 3).rename(folder / f".{old.name}.0123abcd.tmp")
    os.utime(draft, (0, 0))

    assert str(old) in cli("prune", "--dry-run").stdout
    assert "Deleted 2 files" in cli("prune").stdout
    assert set(folder.iterdir()) == {*others, new}
    assert cli("prune", "--all").returncode == 0
    assert set(folder.iterdir()) == others


@pytest.mark.parametrize("days", ["-1", "nan", "soon"])
def test_prune_refuses_a_bad_age(cli, days):
    outcome = cli("prune", f"--older-than={days}")
    assert (outcome.returncode, len(outcome.stderr.splitlines())) == (2, 1)
