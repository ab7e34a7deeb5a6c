import copy

import harness
from sample_reports import FAST, crash, finding, library, native, python, thread

from crashguard.render.text import render_text
from crashguard.report.encoding import encode_report
from crashguard.report.roles import frames_of
from crashguard.report.size import fit

REGISTERS = {f"r{number}": "0x7f0000001234" for number in range(18)}


def stack(name, depth=20):
    return [native(f"{name}_{level}", FAST) for level in range(depth)]


def fitted(report):
    fit(report)
    assert len(encode_report(report)) < 1_000_000
    return report


def test_equal_stacks_are_stored_once_but_the_crashed_thread_keeps_its_own():
    threads = [
        thread(stack("a"), 1),
        thread(stack("b"), 2),
        thread(stack("a"), 3),
        thread(stack("a"), 4, crashed=True),
    ]
    report = harness.validated(fitted(crash(threads=threads)))
    assert [(t["same_as"], len(t["frames"])) for t in report["threads"]] == [
        (None, 20),
        (None, 20),
        (1, 0),
        (None, 20),
    ]
    assert report["problems"] == []
    assert fitted(copy.deepcopy(report)) == report


def test_different_locals_are_kept_while_there_is_room():
    def working_on(value):
        return [python("work", "/a.py", locals=[{"name": "n", "type": "int", "shape": None, "value": value}])]

    report = fitted(crash(threads=[thread(working_on("1"), 1), thread(working_on("2"), 2)]))
    assert [t["same_as"] for t in report["threads"]] == [None, None]


def test_five_thousand_idle_threads_all_stay():
    frames = stack("a")
    report = fitted(crash() | {"threads": [thread(frames, n, registers=REGISTERS) for n in range(1, 5001)]})
    assert len(report["threads"]) == 5000


def test_the_least_useful_threads_go_and_are_counted():
    threads = [thread(stack(n), n) for n in range(100, 1100)]
    threads += [thread(stack(1099), 41), thread(stack("last"), 7, crashed=True, registers=REGISTERS)]
    report = fitted(crash() | {"threads": threads})
    main, crashed = report["threads"][-2:]
    assert (frames_of(main, report), crashed["frames"]) == (stack(1099), stack("last"))
    assert crashed["registers"] == REGISTERS
    assert f"{1002 - len(report['threads'])} of 1,002 threads" in report["problems"][-1]["reason"]
    assert harness.validated(report)["omitted_threads"] == 1002 - len(report["threads"])
    for full in (False, True):
        text = render_text(report, full=full, colour=False, path=None)
        assert f"{report['omitted_threads']} threads were left out to keep" in text
        assert full or "1,001 other threads" in text


def test_a_deep_stack_keeps_its_ends_and_its_depth():
    frames = harness.crashed_thread(fitted(crash() | {"threads": [thread(stack("f", 9000), crashed=True)]}))[
        "frames"
    ]
    assert (frames[0]["function"], frames[-1]["function"]) == ("f_0", "f_8999")
    assert sum(frame.get("omitted", 1) for frame in frames) == 9000


def test_the_limit_holds_whatever_is_large():
    text = "\N{SNOWMAN}" * 5000
    report = crash([native(text, FAST) for _ in range(300)]) | {
        "message": text * 100,
        "annotations": {f"{n}{text}": text for n in range(200)},
        "breadcrumbs": [{"time": None, "text": text} for _ in range(100)],
        "libraries": [library(f"/lib/{n}.so") for n in range(5000)],
        "findings": [finding("bad-call", evidence=[text] * 100)],
    }
    assert harness.crashed_thread(harness.validated(fitted(report)))["frames"]
