"""A sanitizer speaks first, and its verdict is then in one report, with the Python stack."""

import re
import signal
import subprocess
import sys
from functools import cache
from pathlib import Path

import harness
import pytest

FIXED_LAYOUT = ["setarch", "-R"]  # Old sanitizers fail at random where the kernel randomizes more bits.


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    @cache
    def built(kind):
        output = tmp_path_factory.mktemp(kind) / "libsanitized.so"
        return harness.compile_library(
            Path(__file__).with_name("sanitized.c"), output, f"-fsanitize={kind}", "-O0", "-w"
        )

    return built


def runtime(name):
    return subprocess.check_output(["cc", f"-print-file-name=lib{name}.so"], text=True).strip()


@pytest.fixture
def sanitized(python, built):
    def run(call, kind="address", preload="asan", launcher=(sys.executable,), **env):
        env = {"LD_PRELOAD": preload and runtime(preload), "ASAN_OPTIONS": "detect_leaks=0"} | env
        text = f"""
            import crashguard, ctypes
            crashguard.install()
            def main(): ctypes.CDLL("{built(kind)}").{call}
            main()
        """
        return python(text, launcher=[*FIXED_LAYOUT, *launcher], env=env)

    return run


def first_finding(report):
    finding = report["findings"][0]
    return finding["id"], "\n".join([finding["summary"], *finding["evidence"]])


@pytest.mark.parametrize(
    ("call", "expected", "words"),
    [
        ("read_block(8)", "heap-overflow", "read of 1 byte"),
        ("copy_into_block(ctypes.c_size_t(8))", "heap-overflow", "write of 8 bytes, by memcpy"),
        ("read_released()", "use-after-free", "0 bytes inside of 8-byte region"),
        ("release_twice()", "invalid-free", "double-free in release_twice"),
        ("read_local(8)", "smashed-stack", "overflows the local variable 'cells'"),
        ("read_table(8)", "invalid-address", "global variable 'table'"),
    ],
)
def test_an_error_that_instrumentation_found(sanitized, call, expected, words):
    outcome = sanitized(call)

    report = outcome.report
    found, text = first_finding(report)
    assert (outcome.returncode, report["kind"], report["problems"]) == (1, "crash", [])
    assert (found, len(report["findings"]), report["findings"][0]["level"]) == (expected, 1, "cause")
    assert words in text
    assert report["message"].startswith("AddressSanitizer: ")
    frames = harness.crashed_thread(report)["frames"]
    assert frames[0]["function"] == call.partition("(")[0]
    assert "main" in harness.functions(frames)
    assert outcome.stderr.index("SUMMARY: AddressSanitizer") < outcome.stderr.index("crashguard: ")


def test_its_stacks_are_kept_even_without_standard_error(sanitized):
    outcome = sanitized(
        "read_released()", launcher=["sh", "-c", 'exec "$@" 2>/dev/null', "sh", sys.executable]
    )

    stacks = outcome.report["findings"][0]["stacks"]
    tops = [(each["title"], each["frames"][0]["function"], each["frames"][0]["line"]) for each in stacks]
    assert tops == [("Freed by", "released", 25), ("Allocated by", "released", 24)]


def test_its_own_output_and_status_stay(sanitized):
    options = {"launcher": harness.WAYS["run"], "ASAN_OPTIONS": "detect_leaks=0:exitcode=42:symbolize=0"}
    bare, guarded = (sanitized("read_block(8)", CRASHGUARD=switch, **options) for switch in "01")

    def shape(outcome):
        return re.sub(r"0x\w+|==\d+==|(?s:Shadow bytes around.*?legend)", "", outcome.stderr)

    assert (bare.returncode, guarded.returncode, len(guarded.reports)) == (42, 42, 1)
    assert shape(guarded).startswith(shape(bare))


@pytest.mark.parametrize(("aborts", "status"), [(0, 1), (1, -signal.SIGABRT)])
def test_a_fault_that_its_handler_takes(sanitized, aborts, status):
    outcome = sanitized("read_at(None)", ASAN_OPTIONS=f"detect_leaks=0:abort_on_error={aborts}")

    report = outcome.report
    assert (outcome.returncode, report["signal"]["name"]) == (status, "SIGSEGV")
    assert (first_finding(report)[0], report["message"][:22]) == (
        "null-dereference",
        "AddressSanitizer: SEGV",
    )


def test_its_abort_is_no_second_crash(sanitized):
    outcome = sanitized("read_block(8)", ASAN_OPTIONS="detect_leaks=0:abort_on_error=1")

    assert (outcome.returncode, first_finding(outcome.report)[0]) == (-signal.SIGABRT, "heap-overflow")


def test_our_own_reads_are_no_errors(sanitized):
    outcome = sanitized("give_up()")

    assert (outcome.returncode, outcome.report["problems"]) == (-signal.SIGABRT, [])
    assert "AddressSanitizer" not in outcome.stderr


@pytest.mark.parametrize(("call", "kinds"), [("copy_into_block(None)", []), ("leak_and_leave()", ["exit"])])
def test_leaks_are_no_crash(sanitized, call, kinds):
    outcome = sanitized(call, ASAN_OPTIONS="detect_leaks=1:symbolize=0")

    assert "LeakSanitizer" in outcome.stderr
    assert [report["kind"] for report in outcome.reports] == kinds


@pytest.mark.parametrize(
    ("kind", "preload"), [("undefined", None), ("address,undefined", "asan")], ids=["alone", "with-asan"]
)
def test_undefined_behaviour(sanitized, kind, preload):
    outcome = sanitized("add(2147483647, 1)", kind, preload, UBSAN_OPTIONS="halt_on_error=1")

    found, text = first_finding(outcome.report)
    assert (outcome.returncode, found) == (1, "assertion-failed")
    assert "stopped add in libsanitized.so: signed integer overflow" in text


def test_a_data_race(sanitized):
    outcome = sanitized("race()", "thread", "tsan", TSAN_OPTIONS="halt_on_error=1")

    assert (outcome.returncode, first_finding(outcome.report)[0]) == (66, "concurrent-use")
