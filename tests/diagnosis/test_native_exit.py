"""Native code that ends the process in the middle of a Python call, and exits that are in order."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import harness
import pytest

HERE = Path(__file__).parent
LIBPYTHON = Path("{}/libpython{}.so".format(*sysconfig.get_config_vars("LIBDIR", "LDVERSION")))
both_ways = pytest.mark.parametrize("wrapped", [False, True], ids=["install", "run"])


@pytest.fixture(scope="session", autouse=True)
def leaving(libraries):
    harness.compile_library(HERE / "leaving.c", libraries / "libleaving.so")


@pytest.fixture(scope="session")
def fortran(libraries):
    if not shutil.which("gfortran"):
        pytest.skip("it needs gfortran")
    flags = ["-O2", "-g", "-fcheck=bounds", "-fPIC", "-shared"]
    subprocess.run(
        ["gfortran", *flags, "-o", libraries / "libstopping.so", HERE / "stopping.f90"], check=True
    )


@both_ways
def test_exit_with_the_status_of_success(diagnose, wrapped):
    found = diagnose("def main(): load('leaving').refuse_on_stdout(2)\nmain()", wrapped=wrapped)

    report, [finding] = found.report, found.report["findings"]
    assert (found.outcome.returncode, found.outcome.stdout) == (0, "mesh: only 2 vertices were given\n")
    assert (report["kind"], report["exit_status"], report["signal"]) == ("exit", 0, None)
    assert (finding["id"], finding["level"]) == ("native-exit", "cause")
    assert [Path(path).name for path in finding["libraries"]] == ["libleaving.so"]
    assert found.message == "mesh: only 2 vertices were given"
    assert report["signature"] == "exit() in refuse_on_stdout (libleaving)"
    frames = harness.crashed_thread(report)["frames"]
    assert harness.in_order(frames, "refuse_on_stdout", "main")
    assert not [frame for frame in frames if "crashguard_" in (frame.get("library") or "")]


def test_the_fingerprint_goes_by_the_place_alone(diagnose):
    def fingerprint(call, **options):
        return diagnose(f"load('leaving').{call}", **options).report["fingerprint"]

    assert fingerprint("leave(0)") == fingerprint("leave(3)", wrapped=True) != fingerprint("refuse_file()")


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        ("load('leaving').leave(-1)", 255, "leave in libleaving.so ended the process with exit(255)"),
        ("load('leaving').leave_quickly(3)", 3, "quick_exit(3)"),
        ("ctypes.CDLL(None).exit(5)", 5, "The ctypes or cffi call at app.py:8"),
        ("os.environ['LEAVE_WHEN_LOADED'] = '1'; load('leaving')", 4, "as a library was being loaded"),
        ("load('leaving').leave_on_threads(1, 6)", 6, "while the main thread was at app.py:8"),
        ("load('leaving').leave_on_threads(16, 6)", 6, "leave_on_thread in libleaving.so"),
        ("os.closerange(0, 999); load('leaving').leave(1)", 1, "exit(1)"),
        ("os.environ['CUT_EXIT_SHORT'] = '1'; load('leaving').leave(1)", 9, "exit(1)"),
        # The main thread has finished, and only waits for this one.
        ("threading.Timer(0.1, load('leaving').leave, [7]).start()", 7, "exit(7)"),
    ],
)
def test_ways_to_exit(diagnose, text, status, words):
    found = diagnose(text)

    assert (found.outcome.returncode, found.ids) == (status, ["native-exit"])
    assert words in found.text


def test_an_immediate_exit_is_seen_under_run(diagnose):
    found = diagnose("load('leaving').leave_at_once(3)", wrapped=True)

    assert found.outcome.returncode == 3
    assert "leave_at_once in libleaving.so ended the process with _exit(3)" in found.text


def test_other_threads_do_not_run_on_and_can_still_be_joined(diagnose):
    found = diagnose("""
        library = load("leaving")
        library.start_worker()
        start(library.leave, 8)
        while not os.path.isdir("reports"):
            time.sleep(0.001)
        os._exit(1)
    """)

    assert (found.outcome.returncode, found.outcome.stdout) == (8, "joined\n")


def test_a_forked_worker_is_reported(diagnose):
    found = diagnose("os.fork() or load('leaving').leave(3); print(os.wait()[1] >> 8)")

    assert (found.outcome.stdout, found.ids) == ("3\n", ["native-exit"])


@both_ways
@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("sys.exit(3)", 3),
        ("os._exit(3)", 3),
        ("sys.exit(load('leaving').leave_in_child(3))", 3),
        ("import atexit; atexit.register(lambda: load('leaving').leave(3))", 3),
        ("import atexit; atexit.register(lambda: load('leaving').leave(3)); sys.exit(1)", 3),
        ("ctypes.pythonapi.PyRun_SimpleString(b'raise SystemExit(3)')", 3),
        ("load('leaving').leave_on_signal(15); os.kill(os.getpid(), 15); time.sleep(30)", 15),
        ("crashguard.uninstall(); load('leaving').leave(3)", 3),
    ],
)
def test_an_exit_that_is_in_order(script, text, status, wrapped):
    outcome = script(text, wrapped=wrapped)

    assert (outcome.returncode, outcome.stderr, outcome.reports) == (status, "", [])


@pytest.mark.not_for(not LIBPYTHON.exists(), reason="it links to libpython")
def test_an_application_that_embeds_python_may_exit(libraries, tmp_path):
    (tmp_path / "host.c").write_text("""
        #include <Python.h>
        void quit(int status) { exit(status); }
        int main(int count, char **words) { Py_Initialize(); PyRun_SimpleString(words[1]); exit(2); }
    """)
    flags = [f"-I{sysconfig.get_path('include')}", f"-Wl,-rpath,{LIBPYTHON.parent}", LIBPYTHON]
    subprocess.run(["cc", "-rdynamic", "-o", "host", "host.c", *flags], cwd=tmp_path, check=True)
    env = {"PYTHONHOME": sys.base_prefix, "PYTHONPATH": f"{harness.ROOT}:{sysconfig.get_path('purelib')}"}

    def run(text):
        outcome = harness.run(
            ["./host", f"import crashguard, ctypes; crashguard.install(); {text}"], tmp_path, env
        )
        return outcome.returncode, len(outcome.reports)

    assert run("pass") == (2, 0)
    assert run("ctypes.CDLL(None).quit(3)") == (3, 0)
    assert run(f"ctypes.CDLL('{libraries}/libleaving.so').leave(4)") == (4, 1)


@pytest.mark.parametrize(
    ("call", "status", "words", "message"),
    [
        (
            "halt(1)",
            0,
            "halt in libstopping.so ended the process with Fortran's STOP",
            "STOP the panels must be even",
        ),
        ("halt(2)", 1, "Fortran's ERROR STOP", "ERROR STOP the matrix is singular"),
        ("halt(3)", 3, "Fortran's STOP", "no convergence after 3 steps STOP 3"),
        ("halt(4)", 0, "Fortran's STOP", ""),
        (
            "halt(7)",
            2,
            "a Fortran runtime error",
            "Index '7' of dimension 1 of array 'cells' above upper bound",
        ),
        (
            "dgesv(-1)",
            0,
            "dgesv in libstopping.so ended the process with LAPACK's XERBLA",
            "DGESV parameter number 1",
        ),
    ],
)
def test_fortran(diagnose, fortran, call, status, words, message):
    found = diagnose(f"load('stopping').{call}")

    assert (found.outcome.returncode, found.ids) == (status, ["native-exit"])
    assert words in found.text
    assert message in " ".join(found.message.split()) if message else found.message is None
    assert found.report["signature"] == f"exit() in {call.partition('(')[0]} (libstopping)"


@pytest.mark.parametrize(
    ("way", "message"), [(1, "STOP the panels must be even"), (2, "ERROR STOP the matrix is singular")]
)
def test_fortrans_words_are_known_without_standard_error(diagnose, fortran, way, message):
    assert diagnose(f"load('stopping').halt({way})", "exec 2>/dev/null").message == message


@pytest.mark.parametrize("shell", [":", "exec 2>/dev/null"], ids=["file", "device"])
@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("refuse_header(3)", "mesh: a header of 3 bytes is too short"),
        ("refuse_and_abort(4)", "mesh: 4 faces have no normal"),
        ("leave(1)", None),
    ],
)
def test_last_words_and_no_earlier_ones(diagnose, shell, call, message):
    assert diagnose(f"load('leaving').tell_progress(9); load('leaving').{call}", shell).message == message


def test_the_words_of_perror(diagnose):
    assert diagnose("load('leaving').refuse_file()").message == "mesh.off: No such file or directory"


def test_pytest_does_not_end_in_silence(libraries, tmp_path):
    (tmp_path / "test_mesh.py").write_text(
        f"import ctypes\ndef test_count(): ctypes.CDLL('{libraries}/libleaving.so').refuse_on_stdout(2)"
    )
    command = [sys.executable, "-m", "pytest", "--crashguard"]

    outcome = harness.run(command, tmp_path)

    assert (outcome.returncode, outcome.report["annotations"]) == (0, {"test": "test_mesh.py::test_count"})
    assert "with exit(0): mesh: only 2 vertices were given" in outcome.stderr

    in_worker = harness.run([*command, "-n", "1"], tmp_path)

    assert in_worker.returncode == 1
    assert "exit() in refuse_on_stdout" in in_worker.stdout
