import json
import signal
import sys

import harness
import pytest

CRASH = "import ctypes; print('lost'); ctypes.string_at(8)"


def test_each_way_reports_a_crash(python, way):
    outcome = python(CRASH, **way)

    assert outcome.returncode == -signal.SIGSEGV
    assert outcome.report["signal"]["address"] == "0x8"


def test_the_option_takes_a_folder_that_children_use_too(python, tmp_path):
    script = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {CRASH!r}], cwd='/')"

    outcome = python(script, launcher=[sys.executable, "-X", "crashguard=chosen"])

    assert (len(harness.reports_in(tmp_path / "chosen")), outcome.reports) == (1, [])


@pytest.mark.parametrize("env", [{}, {"CRASHGUARD": "0"}, {"CRASHGUARD": ""}, {"CRASHGUARD_OUTPUT": "bad"}])
def test_nothing_is_imported_while_it_is_off(python, env):
    script = "import sys; print([n for n in sys.modules if n.startswith(('crashguard', '_cffi'))])"

    outcome = python(script, env=env)

    assert (outcome.stdout, outcome.stderr) == ("[]\n", "")


def test_zero_overrules_the_option_and_the_code(python):
    script = f"import crashguard; crashguard.install(); {CRASH}"

    outcome = python(script, launcher=[sys.executable, "-X", "crashguard"], env={"CRASHGUARD": "0"})

    assert (outcome.returncode, outcome.stderr, outcome.reports) == (-signal.SIGSEGV, "", [])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("CRASHGUARD", "yes please"),
        ("CRASHGUARD_OUTPUT", "loud\nest"),
        ("CRASHGUARD_LOCALS", "\udcff"),
        ("CRASHGUARD_REPORT_TIMEOUT", "-1"),
        ("CRASHGUARD_DIR", "x" * 5000),
        ("CRASHGUARD_HANG", "inf"),
        ("CRASHGUARD_DUMP_ON", "TERM,²"),
    ],
    ids=lambda text: ascii(text[:25]),
)
def test_a_bad_variable_gets_one_line_and_python_starts(python, name, value):
    outcome = python("print('started')", launcher=[*harness.COMMAND, "run"], env={name: value})

    [line] = outcome.stderr.splitlines()
    assert line.startswith(f"crashguard: {name} ")
    assert (outcome.returncode, outcome.stdout) == (0, "started\n")


def test_the_summary_warns_of_lost_output_and_ends_with_the_cause(python):
    buffered = python(CRASH, env={"CRASHGUARD": "1"})
    [report] = buffered.reports
    unbuffered = python(CRASH, env={"CRASHGUARD": "1", "PYTHONUNBUFFERED": "1"})

    assert (buffered.stdout, "may be lost" in buffered.stderr) == ("", True)
    assert (unbuffered.stdout, "may be lost" in unbuffered.stderr) == ("lost\n", False)
    assert report["findings"][0]["summary"] in buffered.stderr.splitlines()[-1]


def test_the_log_is_enough_when_the_folder_is_not(python, cli, tmp_path):
    env = {"CRASHGUARD": "1", "CRASHGUARD_DIR": tmp_path / "app.py" / "cannot-exist"}

    full = python(CRASH, env=env | {"CRASHGUARD_OUTPUT": "full"})
    [line] = python(CRASH, env=env | {"CRASHGUARD_OUTPUT": "json"}).stderr.splitlines()

    assert all(part in full.stderr for part in ("Registers:", "libc.so", "string_at"))
    assert harness.validated(json.loads(line))["signal"]["name"] == "SIGSEGV"
    (tmp_path / "job.log").write_text(f"starting\napp-1  | {line}\nexited with code 139\n")
    assert "string_at" in cli("explain", "job.log").stdout
