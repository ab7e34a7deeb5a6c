"""A cut record or a lost step may give less than the whole report, but never something else."""

import struct
import time

import pytest
from harness import crashed_thread, validated

from crashguard.render.text import render_text
from crashguard.reporter import pipeline, steps
from crashguard.reporter.symbolize import Symbolizer
from crashguard.share.owner import find_owner
from crashguard.sources.record import MAGIC, Record

CRASHES = {
    "strlen": "ctypes.CDLL(None).strlen(None)",
    "wild": "c.read_at(c_void_p(0x7000_0000_0000))",
    "overflow": "c.descend(-1)",
    "heap": "c.free_twice(40)",
    "exception": "load('throwing').cell(7)",
    "gil": "c.set_error()",
    "shutdown": "start(c.read_forever); c.tear_down_at_exit()",
    "stale words": "print('OMP: Error #15: Initializing libomp.so', file=sys.stderr); c.give_up()",
}
HEADER = struct.Struct("<HHI")


@pytest.fixture(params=CRASHES.values(), ids=list(CRASHES))
def content(script, request):
    outcome = script(f"start(time.sleep, 99); {request.param}", env={"NO_REPORTER": "1"})
    [path] = outcome.folder.glob("*.raw")
    return path.read_bytes()


def entry_ends(content):
    """A cut inside an entry loses that entry, so these are all the cuts there are."""
    at = len(MAGIC) + 2
    while at < len(content):
        _, words, size = HEADER.unpack_from(content, at)
        at += HEADER.size + 8 * words + size
        yield at


def names(report):
    frames = (frame for thread in report["threads"] for frame in thread["frames"])
    return {(frame.get("address"), frame["function"]) for frame in frames if frame.get("function")}


def assert_says_nothing_else(part, whole):
    assert names(part) <= names(whole)
    summaries = [finding["summary"] for finding in part["findings"]]
    assert set(summaries) <= {finding["summary"] for finding in whole["findings"]}
    if summaries and part["findings"][0]["confidence"] != "low":
        assert summaries[0] == whole["findings"][0]["summary"]
    assert part["message"] is None or whole["message"]
    assert part["fingerprint"] == whole["fingerprint"] or part["fingerprint"].endswith("-partial")
    assert part["signature"] == whole["signature"] or "incomplete" in part["signature"]
    assert part["environment"].items() <= whole["environment"].items()
    assert find_owner(part) == find_owner(whole) or "is unknown" in find_owner(part).reason
    assert "in no library" not in render_text(part, full=True, colour=False, path=None)


def test_every_cut(content):
    whole = pipeline.build_report(Record(content))
    assert not whole["problems"] and "lost" not in whole and "partial" not in whole["fingerprint"]

    for end in list(entry_ends(content))[:-1]:
        part = pipeline.build_report(Record(content[:end]))
        assert_says_nothing_else(part, whole)

    # The last cut leaves all of the crashed thread.
    assert crashed_thread(validated(part))["frames"] == crashed_thread(whole)["frames"]
    assert part["fingerprint"] == whole["fingerprint"]


def test_every_step_of_the_reporter(content, monkeypatch):
    whole, run, seen = pipeline.build_report(Record(content)), steps.Steps.run, {}

    def stall():
        raise steps.OutOfTime

    def run_unless_lost(self, name, work, *gives, is_optional=True):
        seen[name] = is_optional
        run(self, name, stall if name == lost else work, *gives, is_optional=is_optional)

    monkeypatch.setattr(steps.Steps, "run", run_unless_lost)
    lost = None
    pipeline.build_report(Record(content))
    for lost in [name for name, is_optional in seen.items() if is_optional]:
        part = pipeline.build_report(Record(content))
        assert {"step": lost, "reason": "it ran out of time"} in part["problems"]
        assert_says_nothing_else(part, whole)
        if lost in ("locals", "packages", "thread names"):
            assert (part["findings"] and part["findings"][0]["id"], part["fingerprint"]) == (
                whole["findings"] and whole["findings"][0]["id"],
                whole["fingerprint"],
            )


def test_no_time_for_names(content, monkeypatch):
    whole, create = pipeline.build_report(Record(content)), Symbolizer.__init__
    monkeypatch.setattr(
        Symbolizer, "__init__", lambda self, report, **_: create(self, report, deadline=time.monotonic())
    )

    part = pipeline.build_report(Record(content))

    assert_says_nothing_else(part, whole)
    assert "names" in part["lost"] and part["fingerprint"].endswith("-partial")


def test_a_library_that_is_gone_marks_the_fingerprint(script):
    [path] = script(CRASHES["wild"], env={"NO_REPORTER": "1"}).folder.glob("*.raw")
    content = path.read_bytes().replace(b"libfaults.so", b"libabsent.so")

    assert pipeline.build_report(Record(content))["fingerprint"].endswith("-partial")
