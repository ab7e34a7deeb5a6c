import signal
import sys
from xml.etree import ElementTree

import harness
import pytest

TESTS = """
    import ctypes

    def test_before():
        pass

    def test_boom():
        print("captured")
        ctypes.string_at(8)

    def test_after():
        pass
"""
PYTEST = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-W", "error"]
INSTALL = "import crashguard; crashguard.install()\n"


@pytest.fixture
def run_pytest(tmp_path, write):
    write("test_app.py", TESTS)
    write("pytest.ini", "[pytest]")

    def run(*arguments, launcher=(), env=None):
        return harness.run([*launcher, *PYTEST, *arguments], tmp_path, env)

    return run


@pytest.mark.parametrize(
    ("arguments", "files", "options"),
    [
        (["--crashguard"], {}, {}),
        (["--crashguard", "-p", "no:faulthandler", "-p", "no:xdist"], {}, {}),
        ([], {"pytest.ini": "[pytest]\ncrashguard = true"}, {}),
        ([], {"conftest.py": INSTALL}, {}),
        ([], {"conftest.py": f"import pytest\n@pytest.fixture(autouse=True)\ndef on(): {INSTALL}"}, {}),
        ([], {}, {"env": {"CRASHGUARD": "1"}}),
        ([], {}, {"launcher": [*harness.COMMAND, "run"]}),
    ],
    ids=["option", "alone", "ini", "conftest", "fixture", "env", "run"],
)
def test_the_summary_names_the_test_in_spite_of_capture(run_pytest, write, arguments, files, options):
    for name, text in files.items():
        write(name, text)

    outcome = run_pytest(*arguments, **options)

    assert outcome.returncode == -signal.SIGSEGV, outcome.stderr
    assert outcome.report["annotations"] == {"test": "test_app.py::test_boom"}
    assert outcome.report["signal"]["address"] == "0x8"
    assert outcome.stderr.count("test: test_app.py::test_boom") == 1
    assert ("Fatal Python error" in outcome.stderr) == ("no:faulthandler" not in arguments)


@pytest.mark.parametrize(
    ("name", "notes"), [("conftest.py", []), ("test_app.py", ["test_app.py (collection)"])]
)
def test_a_crash_on_import_is_shown(run_pytest, write, name, notes):
    write(name, "import ctypes; ctypes.string_at(8)")

    outcome = run_pytest("--crashguard")

    assert list(outcome.report["annotations"].values()) == notes
    assert "crashguard: SIGSEGV" in outcome.stderr


def test_a_crash_at_exit_is_shown_and_blamed_on_no_test(run_pytest, write):
    write("test_app.py", "import atexit, ctypes\ndef test_it(): atexit.register(ctypes.string_at, 8)")

    outcome = run_pytest("--crashguard")

    assert outcome.report["annotations"] == {}
    assert "crashguard: SIGSEGV" in outcome.stderr


def test_each_xdist_failure_holds_its_own_stack_in_junit_too(run_pytest, write, tmp_path):
    write("test_more.py", "import os\ndef test_abort(): os.abort()\ndef test_exit(): os._exit(1)")

    outcome = run_pytest("--crashguard", "-n", "2", "--junitxml=junit.xml")

    assert "3 failed, 2 passed" in outcome.stdout
    assert "crashguard: SIGSEGV" in outcome.stdout
    cases = ElementTree.parse(tmp_path / "junit.xml").iter("testcase")
    texts = {case.get("name"): "".join(case.itertext()) for case in cases}
    assert "ctypes.string_at(8)" in texts["test_boom"]
    assert "SIGABRT" in texts["test_abort"] and "SIGSEGV" not in texts["test_abort"]
    assert "crashed while running" in texts["test_exit"] and "crashguard" not in texts["test_exit"]
    assert all(report["process"]["role"].startswith("xdist worker gw") for report in outcome.reports)


def test_the_plugin_is_idle_while_crashguard_is_off(run_pytest, write):
    write(
        "test_app.py",
        """
        import os, sys

        def test_it():
            ours = {name[11:] for name in sys.modules if name.startswith("crashguard.")}
            assert ours == {"integrations", "integrations.pytest_plugin"}
            assert "CRASHGUARD" not in os.environ
        """,
    )

    outcome = run_pytest()

    assert outcome.returncode == 0, outcome.stdout
    assert not outcome.folder.exists()


def test_the_variable_overrules_the_option(run_pytest):
    outcome = run_pytest("--crashguard", env={"CRASHGUARD": "0"})

    assert (outcome.returncode, outcome.reports) == (-signal.SIGSEGV, [])


def test_a_bad_ini_value_is_one_line(run_pytest):
    outcome = run_pytest("-o", "crashguard=perhaps")

    [line] = outcome.stderr.strip().splitlines()
    assert "perhaps" in line
