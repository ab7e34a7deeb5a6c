"""The rule on written-out stacks. tests/reporter/test_fingerprints.py holds it against real crashes."""

import pytest
from sample_reports import FAST, FFI, LIBC, PYTHON, SITE, crash, finding, native, python, thread

from crashguard.report.fingerprint import identify

ABORT = {"name": "SIGABRT", "code": "SI_TKILL", "address": None}
CALLER = python("total", "/home/marisol/train.py", source="grid.sum(rows)")


def identified(frames=None, name_of=None, **more):
    report = crash(frames, **more)
    identify(report, name_of)
    return report


def fingerprint(frames=None, **more):
    return identified(frames, **more)["fingerprint"]


def nameless(start, library=FAST):
    return native(None, library, function_offset=hex(start), offset=hex(start + 9))


def test_the_hash_of_rule_2_never_changes():
    report = identified()
    assert (report["signature"], report["fingerprint"]) == (
        "SIGSEGV in grid_sum (_core)",
        "2:8151174b4870d9c0",
    )


def test_paths_builds_plumbing_and_python_callers_do_not_count():
    elsewhere = "/opt/env/lib/python3.14/site-packages/fastgrid/_core.cpython-314t-aarch64-linux-gnu.so"
    one = [native("grid::sum<double>", FAST), nameless(0x40), native("cfunction_call", PYTHON), CALLER]
    other = [
        native("__memmove_avx_unaligned_erms", LIBC),
        native("at", elsewhere, inlined=True),
        native("grid::sum<float> [clone .cold]", elsewhere, offset="0x99"),
        nameless(0x40, elsewhere) | {"offset": "0x55"},
        native("partial_call", "/opt/env/lib/python3.14/lib-dynload/_functools.cpython-314.so"),
        native("stale", elsewhere, trust="scan"),
        python("other", "/srv/app.py"),
    ]
    assert fingerprint(one) == fingerprint(other)


def test_another_signal_or_function_is_another_bug():
    stacks = [
        [native("a", FAST)],
        [native("b", FAST)],
        [nameless(0x40)],
        [nameless(0x80)],
        [nameless(0x40, "/x.so")],
    ]
    found = [fingerprint(stack) for stack in stacks] + [fingerprint(stacks[0], signal=ABORT)]
    assert len(set(found)) == len(found)


def test_debug_files_improve_the_signature_alone():
    named = identified([nameless(0x40) | {"function": "helper"}], name_of=lambda _: None)
    assert named["fingerprint"] == fingerprint([nameless(0x40)])
    assert named["signature"] == "SIGSEGV in helper (_core)"


@pytest.mark.parametrize(
    "way",
    [
        [native(name, FAST) for name in ("std::process::abort", "rust_panic", "core::panicking::panic_fmt")],
        [nameless(start) for start in range(0x10, 0x60, 0x10)],
    ],
)
def test_a_librarys_own_way_to_abort_does_not_merge_bugs(way):
    a, b = ([native("abort", LIBC), *way, native(name, FAST)] for name in "ab")
    assert fingerprint(a, signal=ABORT) != fingerprint(b, signal=ABORT)


def test_a_ctypes_call_into_libc_goes_by_its_entry_and_the_python_line():
    def call(entry, source, inner="_int_free"):
        frames = [native(inner, LIBC), native(entry, LIBC), native("ffi_call", FFI)]
        return identified(
            [*frames, python("wait", "/usr/lib/python3.12/threading.py"), CALLER | {"source": source}]
        )

    assert call("free", "f(p)")["signature"] == "SIGSEGV in free, called by total (train.py)"
    assert call("free", "f(p)")["fingerprint"] == call("free", "f(p)", "munmap_chunk")["fingerprint"]
    others = [call("free", "f(p)"), call("realloc", "f(p)"), call(None, "strlen(0)"), call(None, "memset(0)")]
    assert len({report["fingerprint"] for report in others}) == 4


def test_generated_code_goes_by_the_python_line_and_a_null_call_by_its_caller():
    def through(address, source):
        return fingerprint(
            [native(None, None, address=address), native("dispatch", FAST), CALLER | {"source": source}]
        )

    assert through("0x7f110000", "a()") == through("0x7f220000", "a()") != through("0x7f110000", "b()")
    assert through("0x8", "a()") == through("0x8", "b()")


def test_a_stack_overflow_is_the_same_wherever_the_stack_ran_out():
    turn = [native("parse", FAST), native("parse_list", FAST), python("visit", f"{SITE}/tree/walk.py")]
    overflow = {"findings": [finding("stack-overflow")]}
    tops = [[], turn[1:], turn[2:], [native("malloc", LIBC), *[native("leaf", FAST)] * 4]]
    assert len({fingerprint(top + turn * 50, **overflow) for top in tops}) == 1
    assert fingerprint(turn * 50, **overflow) != fingerprint(turn[:1] * 50, **overflow)


def test_reports_without_a_fault():
    def loader(folder, symbol):
        message = f"ImportError: {folder}/_core.cpython-3{len(folder)}.so: undefined symbol: {symbol}"
        return fingerprint(kind="loader-error", signal=None, message=message)

    def hang(function, line):
        return fingerprint(kind="hang", signal=None, threads=[thread([python(function, "/a.py", line=line)])])

    def logged(message):
        return fingerprint(origin="log", signal=None, threads=[], message=message)

    assert loader("/a", "f") == loader("/b/c", "f") != loader("/a", "g")
    assert hang("poll", 1) == hang("poll", 2) != hang("load", 1)
    assert logged("free(): invalid pointer: 0x7f10") == logged("free(): invalid pointer") != logged("Killed")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("python /srv/train.py --key hunter2", "train.py"),
        ("python3.12 -u -W ignore -X dev -Werror -BX utf8 train.py", "train.py"),
        ("python --check-hash-based-pycs never -um pkg.cli hunter2", "pkg.cli"),
        ("python -mpytest hunter2", "pytest"),
        ("python -c login('hunter2')", "python -c"),
        ("python - hunter2", "python"),
        ("/opt/bin/python-lint --token hunter2", "python-lint"),
    ],
)
def test_a_kill_goes_by_the_program_and_never_by_a_value(command, name):
    process = {"command": command.split()}
    killed = identified(kind="killed", signal=ABORT | {"name": "SIGKILL"}, threads=[], process=process)
    assert killed["signature"] == f"SIGKILL of {name}"


def test_ctypes_calls_through_one_wrapper_go_by_its_caller():
    def call(source):
        wrapper = python("call", "/srv/app.py", source="return function(*arguments)")
        return fingerprint(
            [native(None, LIBC), native("ffi_call", FFI), wrapper, CALLER | {"source": source}]
        )

    assert call("call(strlen, name)") == call("call(strlen, name)") != call("call(strchr, path, 47)")


def hung(*stacks, holds_gil=False, **more):
    threads = [thread(frames, 41 + index, holds_gil=False) for index, frames in enumerate(stacks)]
    threads[0]["holds_gil"] = holds_gil
    return fingerprint(kind="hang", signal=None, threads=threads, **more)


def at(source, function="main"):
    return python(function, "/srv/app.py", source=source)


def test_hangs_in_one_function_go_by_the_call_that_does_not_return():
    assert hung([at("lock.acquire()")]) != hung([at("socket.recv(1)")])
    assert hung([at("a = 1")], holds_gil=True) == hung([at("b = 2")], holds_gil=True)
    assert hung([at("sleep(1)", "retry"), at("retry(a)")]) != hung([at("sleep(1)", "retry"), at("retry(b)")])

    def spin(inner, entry):
        return hung([native(inner, FAST), native(entry, FAST), at("step()")], holds_gil=True)

    assert spin("a", "solve") == spin("b", "solve") != spin("a", "parse")


def test_a_hang_that_waits_for_threads_goes_by_them():
    join = [python("join", "/usr/lib/python3.12/threading.py"), at("worker.join()")]
    load, save, ticker = ([at("with lock:", name)] for name in ("load", "save", "tick"))
    assert hung(join, load) == hung(join, load, load) != hung(join, save)

    def deadlock(*ids):
        return [finding("deadlock", threads=list(ids))]

    assert hung(join, load, save, findings=deadlock(42, 43)) == hung(
        ticker, save, join, load, holds_gil=True, findings=deadlock(42, 44)
    )
