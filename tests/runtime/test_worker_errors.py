"""Errors of the loader in the workers of multiprocessing."""

import os
import platform
import sys
import textwrap

import harness
import pytest

from crashguard.runtime.remote_errors import remote_errors

pytestmark = pytest.mark.not_for(platform.libc_ver()[0] != "glibc", reason="these are glibc's errors")

TASKS = """
import ctypes, multiprocessing, sys, traceback
from concurrent.futures import ProcessPoolExecutor

def load():
    ctypes.CDLL("libnowhere.so.1")

def imported():
    import fast

def wrapped():
    try:
        load()
    except OSError as error:
        raise RuntimeError("no back end") from error

def caught():
    try:
        load()
    except OSError:
        traceback.print_exc()

def slip():
    try:
        load()
    except OSError:
        open("settings.ini")

if __name__ == "__main__":
    context, task = multiprocessing.get_context(sys.argv[1]), globals()[sys.argv[2]]
"""
PROCESS = "worker = context.Process(target=task); worker.start(); worker.join(); print(worker.exitcode)"
POOL = "with context.Pool(1) as pool: pool.apply(task)"
EXECUTOR = "with ProcessPoolExecutor(1, context) as pool: pool.submit(task).result()"
INITIALIZER = "with ProcessPoolExecutor(1, context, task) as pool: pool.submit(int).exception()"


@pytest.fixture
def run(python):
    def run(main, method, task, switch="1"):
        return python(TASKS + textwrap.indent(main, "    "), method, task, env={"CRASHGUARD": switch})

    return run


def python_functions(report):
    return [each["function"] for each in harness.crashed_thread(report)["frames"] if each["kind"] == "python"]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.parametrize("main", [PROCESS, POOL, EXECUTOR, INITIALIZER], ids=lambda main: main[:45])
def test_it_is_reported_once_under_an_unchanged_traceback(run, diagnosis, main, method):
    bare, outcome = run(main, method, "wrapped", "0"), run(main, method, "wrapped")

    assert (outcome.returncode, outcome.stdout) == (bare.returncode, bare.stdout)
    assert outcome.stderr.startswith(bare.stderr)
    assert diagnosis(outcome).id == "missing-library"
    assert "load wrapped" in " ".join(python_functions(outcome.report))


@pytest.mark.parametrize("main", [PROCESS, POOL, EXECUTOR], ids=lambda main: main[:25])
def test_an_extension_is_traced_to_the_workers_line(run, build, diagnosis, main):
    codec = build("libgone.so.2", "int provided(void) { return 1; }")
    build("fast.so", "", codec)
    os.remove(codec)

    outcome = run(main, "fork", "imported")

    assert "libgone.so.2, which fast.so needs" in diagnosis(outcome).summary
    assert "imported" in python_functions(outcome.report)


@pytest.mark.parametrize(
    ("main", "task"),
    [
        (PROCESS, "caught"),
        (PROCESS, "slip"),
        (POOL, "slip"),
        (f"try:\n    {POOL}\nexcept OSError: traceback.print_exc()", "load"),
        (EXECUTOR.replace("result", "exception"), "load"),
    ],
)
def test_an_error_that_is_caught_gets_no_report(run, main, task):
    assert run(main, "fork", task).reports == []


def test_nothing_imports_multiprocessing(python):
    script = """
        import sys
        def _bootstrap():
            try:
                __import__("ctypes").CDLL("libnowhere.so.1")
            except OSError:
                sys.exc_info()
        _bootstrap()
        print("multiprocessing" in sys.modules)
    """
    outcome = python(script, launcher=[sys.executable, "-X", "crashguard"])

    assert (outcome.stdout, outcome.reports) == ("False\n", [])


def test_any_cut_of_a_workers_text_is_read():
    from multiprocessing.pool import ExceptionWithTraceback, rebuild_exc

    try:
        try:
            b"\xff".decode()
        except ValueError as first:
            raise OSError("two\nlines: here") from first
    except OSError as error:
        text = ExceptionWithTraceback(error, error.__traceback__).tb

    oldest, newest = remote_errors(rebuild_exc(OSError(), text))
    assert (newest.error.args, newest.error.__cause__) == (("two\nlines: here",), oldest.error)
    for cut in range(len(text)):
        for part in (text[:cut], text[cut:]):
            assert len(remote_errors(rebuild_exc(OSError(), part))) in (1, 2)
