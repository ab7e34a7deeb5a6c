"""A raw record reads the same on any CPU and word size. make_samples.py wrote these."""

import shutil
from pathlib import Path

import harness
import pytest


@pytest.mark.parametrize(
    ("name", "machine", "link_register", "trusts"),
    [
        ("aarch64", "aarch64", "x30", {"context", "cfi"}),
        ("armv7", "armv7l", "lr", {"context", "cfi", "code"}),
    ],
)
def test_a_record_from_a_board_is_finished_here(cli, tmp_path, name, machine, link_register, trusts):
    (tmp_path / "reports").mkdir()
    (tmp_path / "board").mkdir()
    record = shutil.copy(Path(__file__).parent / "samples" / f"{name}.raw", tmp_path / "reports")

    outcome = cli("symbolize", "--sysroot", "board", record)

    report = outcome.report
    thread = harness.crashed_thread(report)
    native = [frame for frame in thread["frames"] if frame["kind"] == "native"]
    places = [
        (f["function"], f["line"]) if f["kind"] == "python" else Path(f["library"]).name.partition(".")[0]
        for f in thread["frames"]
    ]
    assert outcome.returncode == 0
    assert (report["signal"]["name"], report["system"]["architecture"]) == ("SIGABRT", machine)
    assert list(dict.fromkeys(places)) == [
        "libc",
        "libffi",
        "_ctypes",
        "python3",
        ("give_up", 5),
        ("<module>", 7),
    ]
    assert {frame["trust"] for frame in native} == trusts
    assert thread["registers"]["pc"] == native[0]["address"]
    assert link_register in thread["registers"]
    assert "give_up" in cli("show").stdout
