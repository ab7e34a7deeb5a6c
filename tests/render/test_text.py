import re

import pytest
from sample_reports import (
    FAST,
    FFI,
    HOSTILE,
    LIBC,
    PYTHON,
    SITE,
    crash,
    finding,
    hostile,
    native,
    python,
    thread,
)

from crashguard.render import lines
from crashguard.render.text import SCREEN_ROWS, WIDTH, render_text

OWN = python("total", "/home/marisol/train.py", source="return grid.sum(rows)")


def summary(report, path="/r/a.json"):
    return render_text(report, full=False, colour=False, path=path)


def everything(report):
    return render_text(report, full=True, colour=False, path=None)


def rows(text):
    return sum(max(-(-len(line) // WIDTH), 1) for line in text.splitlines())


def test_the_cause_leads_and_ends_and_the_users_line_is_marked():
    text = summary(crash())
    order = [
        "SIGSEGV",
        "Symptom: A null pointer",
        "0x8.",
        "Check it.",
        "grid_sum",
        "fastgrid 2.4.1",
        "\n> total",
    ]
    assert re.search(".*".join(map(re.escape, [*order, "rows = list", "pool", "/r/a.json"])), text, re.S)
    assert text.splitlines()[-1].endswith("A null pointer was read.")
    assert "cfunction_call" not in text
    assert "cfunction_call" in everything(crash())


def test_a_hunch_is_not_called_the_cause():
    text = summary(crash(findings=[finding("bad-call", confidence="low")]))
    assert "Possible symptom" in text
    assert "null pointer" not in text.splitlines()[-1]


def test_of_an_abort_the_function_that_was_called_stays():
    way = [native(name, LIBC) for name in ("raise", "abort", "malloc_printerr", "free")]
    frames = [*way, native("clear", FAST), native("ffi_call", FFI), OWN, native("__libc_start_main", LIBC)]
    text = summary(crash(frames, signal={"name": "SIGABRT", "code": None, "address": None}, message="oops"))
    assert re.search(
        r"Message: oops.*3 frames in libc, through abort\n  free .*\n  clear .*\n> total", text, re.S
    )
    assert not re.search("ffi_call|__libc_start_main", text)


def test_a_fault_in_the_interpreter_is_not_folded_away():
    assert "PyObject_GetAttr" in summary(crash([native("PyObject_GetAttr", PYTHON), OWN]))


def test_a_recursion_is_shown_once_with_its_depth():
    turn = [native("descend", FAST), native("call", PYTHON), python("visit", "/srv/walk.py")]
    text = summary(crash([*turn * 30, {"kind": "gap", "omitted": 299_900}, *turn[1:], *turn * 3, OWN]))
    assert text.count("descend") == 1
    assert re.search(r"299,998 more frames of this recursion\n> total", text)


def test_the_users_line_survives_a_deep_library_stack():
    frames = [native(f"f{n}", FAST) for n in range(80)] + [
        python(f"g{n}", f"{SITE}/fastgrid/a.py") for n in range(80)
    ]
    text = summary(crash([*frames, OWN]))
    assert re.search(r"f0 .*more frames in fastgrid\n.*g0 .*\n> total", text, re.S)


def test_threads_are_grouped_and_marked():
    idle = [native("poll", LIBC), python("wait", f"{SITE}/pool/run.py")]
    threads = [
        thread([native("guess", FAST, trust="scan")], 41, crashed=True, annotations={"input": "a.csv"}),
        thread(idle, 50),
        *(thread([], n, same_as=50) for n in range(51, 90)),
        thread([], 90, stopped=False),
        thread([native("fill", FAST)], 91, signal="SIGBUS"),
        thread([OWN], 92, holds_gil=True, annotations={"job": "17"}),
    ]
    text = summary(crash(threads=threads, python={"finalizing": True}))
    for words in (
        "40 threads",
        "90, not stopped",
        "also crashed, with SIGBUS",
        "92, holds the GIL",
        "job: 17",
    ):
        assert words in text
    for words in ("input: a.csv", "guessed from the stack", "shutting down"):
        assert words in text


def test_what_a_batch_job_needs():
    process = {"pid": 41, "role": "rank 3", "stdout_buffered": True}
    problems = [
        {"step": "locals", "reason": "late"},
        {"step": "store", "reason": "/r: Read-only file system"},
    ]
    text = summary(crash(process=process, problems=problems), path=None)
    assert all(words in text for words in ("rank 3", "may be lost", "locals: late", "stored: /r: Read-only"))


def test_who_allocated_and_freed_is_shown():
    stacks = [{"title": "Freed by", "frames": [native("release", FAST), OWN]}]
    assert re.search(
        r"Freed by:\n  release .*\n> total", summary(crash(findings=[finding("x", stacks=stacks)]))
    )


def test_a_loader_error_does_not_repeat_pythons_traceback():
    report = crash(kind="loader-error", signal=None, message="libx.so: cannot open")
    assert not re.search("grid.sum|cannot open", summary(report))
    assert "grid.sum" in summary(report | {"origin": "log"})


@pytest.mark.parametrize("text", ["word. Word " * 300, "a\n" * 300, "\x1b" * 900, "x"])
def test_the_summary_fits_one_screen_whatever_the_report_holds(text):
    variables = [{"name": text, "type": text, "shape": [1], "value": text}] * 30
    frames = [python(f"{n}{text}", text, source=text, locals=variables) for n in range(40)]
    stacks = [{"title": text, "frames": frames}] * 5
    notes = {f"{n}{text}": text for n in range(30)}
    report = hostile() | {
        "message": text,
        "signature": text,
        "findings": [finding("x", summary=text, advice=text, evidence=[text] * 30, stacks=stacks)] * 5,
        "threads": [
            thread(frames[n:], n + 1, name=text, crashed=not n, annotations=notes) for n in range(30)
        ],
        "problems": [{"step": step, "reason": text} for step in ("store", text)],
        "process": {"stdout_buffered": True, "role": text, "command": [text]},
    }
    assert rows(summary(report, path=None)) <= SCREEN_ROWS


@pytest.mark.parametrize("full", [False, True])
def test_the_programs_text_cannot_act_on_the_terminal(full):
    report = hostile()
    plain, coloured = (render_text(report, full=full, colour=on, path=HOSTILE) for on in (False, True))
    assert all(line.isprintable() for line in plain.split("\n"))
    assert "\x1b[" in coloured
    assert [line.rstrip() for line in re.sub(r"\x1b\[[\d;]+m", "", coloured).split("\n")] == plain.split("\n")


def test_everything_is_everything():
    event = {
        "time": "",
        "name": "libz.so",
        "requester": None,
        "tried": ["/z"],
        "outcome": "failed",
        "path": None,
    }
    text = everything(crash(breadcrumbs=[{"time": None, "text": "epoch 3"}], loader_history=[event]))
    for words in (
        "rip 0x7f",
        "poll",
        "68220ae2",
        "LD_PRELOAD",
        "(not set)",
        "epoch 3",
        "tried /z",
        "r-xp",
        "1:0123",
    ):
        assert words in text


def test_a_long_name_loses_its_parameters_before_its_start():
    name = "call_thunk(char, char const*, long long (*)(int, int, void**), _object*) const"
    assert lines._fitted(name, full=False) == "call_thunk(...) const"
    assert lines._fitted(name, full=True) == name
