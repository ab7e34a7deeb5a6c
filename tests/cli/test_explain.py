"""`crashguard explain` on what real crashes, glibc, gdb and Python print."""

import json
import shutil
import sys

import harness
import pytest
from sample_reports import crash, store

from crashguard.store.retention import MAX_FILES

LIBRARY = """
#include <execinfo.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static void print_backtrace(int number)
{
    void *frames[64];
    backtrace_symbols_fd(frames, backtrace(frames, 64), 2);
    _exit(number);
}
void handle(void) { signal(SIGSEGV, print_backtrace); }
int null_read(void) { int *volatile nothing = 0; return *nothing; }
void bad_free(void) { char *volatile block = calloc(1, 64), *volatile inside = block + 8; free(inside); }
"""
SCRIPT = """
    import ctypes, sys
    def main():
        for name in sys.argv[1:]:
            ctypes.CDLL("./libgrid.so")[name]()
    main()
"""


@pytest.fixture
def log_of(python, tmp_path):
    (tmp_path / "grid.c").write_text(LIBRARY)
    harness.compile_library(tmp_path / "grid.c", tmp_path / "libgrid.so")

    def run(*functions, launcher=(sys.executable,)):
        outcome = python(SCRIPT, *functions, launcher=launcher)
        return outcome.stdout + outcome.stderr

    return run


@pytest.fixture
def explain(cli):
    def run(log):
        quoted = "".join(f"web-1  | {line}\r\n" for line in f"starting\n{log}\nrestarting".splitlines())
        outcome = cli("explain", "--format", "json", stdin=quoted.encode())
        assert outcome.returncode == 0, outcome.stderr
        assert outcome.report == json.loads(outcome.stdout)
        assert outcome.report["origin"] == "log"
        return outcome.report

    return run


def test_faulthandler_after_an_allocators_abort(log_of, explain, cli):
    report = explain(log_of("bad_free", launcher=(sys.executable, "-X", "faulthandler")))
    assert (report["signal"]["name"], report["message"]) == ("SIGABRT", "free(): invalid pointer")
    assert harness.in_order(harness.crashed_thread(report)["frames"], "main", "<module>")
    assert "free(): invalid pointer" in cli("issue").stdout


def test_a_handlers_backtrace(log_of, explain):
    report = explain(log_of("handle", "null_read"))
    assert harness.crashed_thread(report)["frames"][0]["function"] == "null_read"
    assert "null_read" in report["signature"]


@pytest.mark.skipif(not shutil.which("gdb"), reason="gdb is not installed")
def test_a_gdb_session(log_of, explain):
    gdb = ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-ex", "run", "-ex", "bt", "--args"]
    log = log_of("bad_free", launcher=(*gdb, sys.executable))
    if "received signal" not in log:
        pytest.skip("gdb cannot trace a process here")
    assert explain(log)["signature"].startswith("SIGABRT in bad_free")


def test_a_loader_error(python, explain):
    report = explain(python("import ctypes; ctypes.CDLL('libabsent.so.9')").stderr)
    assert (report["kind"], report["findings"][0]["id"]) == ("loader-error", "missing-library")


def test_other_text_is_told_what_is_looked_for(cli):
    outcome = cli("explain", stdin=b"all is well\n")
    [line] = outcome.stderr.splitlines()
    assert (outcome.returncode, outcome.reports) == (2, [])
    assert all(name in line for name in ("gdb", "faulthandler", "glibc"))


@pytest.mark.parametrize(
    "log",
    [
        "terminate called after throwing an instance of 'std::runtime_error'\n  what():  password=hunter2",
        json.dumps(crash(kind="killed", signature="SIGKILL in train --token hunter2")),
    ],
)
def test_no_secret_reaches_the_signature(explain, log):
    assert "hunter2" not in json.dumps(explain(log))


def test_the_stored_report_is_under_1_mb(cli):
    outcome = cli("explain", stdin=json.dumps(crash(message="word " * 300_000)).encode())
    [path] = outcome.folder.iterdir()
    assert path.stat().st_size < 10**6
    assert outcome.report["problems"][-1]["step"] == "size"


def test_a_report_that_cannot_be_cut_is_shown_and_not_stored(cli):
    outcome = cli(
        "explain", stdin=json.dumps(crash() | {"later": {f"k{n}": 0 for n in range(110_000)}}).encode()
    )
    assert (outcome.returncode, outcome.reports) == (0, [])
    assert "1 MB" in outcome.stderr
    assert "SIGSEGV" in outcome.stdout


def test_the_folders_cap_holds(cli, tmp_path):
    report = crash(time="2020-01-01T00:00:00.000Z")
    for pid in range(MAX_FILES):
        store(tmp_path, report | {"process": {"pid": pid}})
    outcome = cli("explain", stdin=b"free(): invalid pointer\n")
    assert len(list(outcome.folder.iterdir())) < MAX_FILES
    assert "invalid pointer" in cli("show").stdout
