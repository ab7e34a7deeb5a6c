import json
import os
import signal
import subprocess
import textwrap

import harness
import pytest

COUNTED = """
import ctypes, os, sys, time
with open("runs", "a") as file:
    file.write("x")
run = os.path.getsize("runs")
"""


@pytest.fixture
def repeat(python):
    def run(times, script, *flags, **options):
        launcher = [*harness.COMMAND, "run", "--repeat", times, *flags]
        return python(COUNTED + textwrap.dedent(script), launcher=launcher, **options)

    return run


def test_crashes_are_counted_by_fingerprint_with_one_summary_each(repeat):
    outcome = repeat(
        7,
        """
        print(run, flush=True)
        if run % 3 == 0:
            ctypes.string_at(8)
        if run == 4:
            os.abort()
        sys.exit(5 if run == 7 else 0)
        """,
    )
    first, abort, second = outcome.reports
    assert (outcome.returncode, outcome.stdout.split()) == (1, list("1234567"))
    assert first["fingerprint"] == second["fingerprint"]
    assert outcome.stderr.count("Report: ") == 2
    assert "crashguard: run 1 of 7: passed; 0 crashed so far" in outcome.stderr
    assert outcome.stderr.splitlines()[-4:] == [
        "crashguard: 3 of 7 runs crashed, and 1 failed in another way.",
        f"      2  {first['fingerprint']}  {first['signature']}  (runs 3, 6)",
        f"      1  {abort['fingerprint']}  {abort['signature']}  (run 4)",
        "      1  exit status 5  (run 7)",
    ]


def test_it_succeeds_if_every_run_does(repeat):
    outcome = repeat(3, "", "--guard-heap")
    assert (outcome.returncode, outcome.stderr.splitlines()[-1]) == (0, "crashguard: 0 of 3 runs crashed.")
    assert outcome.stderr.count("It guarded") == 1


def test_it_combines_with_the_guarded_heap_and_json_output(repeat):
    script = "ctypes.memset(ctypes.create_string_buffer(64), 0, 64 + run % 2)"
    outcome = repeat(3, script, "--guard-heap", env={"CRASHGUARD_OUTPUT": "json"})
    [line] = [line for line in outcome.stderr.splitlines() if line.startswith("{")]
    assert json.loads(line)["findings"][0]["id"] == "heap-overflow"
    assert "2 of 3 runs crashed." in outcome.stderr


def test_a_crashed_child_counts_though_the_program_succeeds(repeat):
    outcome = repeat(2, "os.wait() if os.fork() else os.abort() if run == 2 else None")
    assert outcome.returncode == 1
    assert "1 of 2 runs crashed." in outcome.stderr


def test_a_death_without_a_report_counts(repeat):
    outcome = repeat(2, "os.kill(os.getpid(), 9)")
    assert outcome.returncode == 1
    assert "2  SIGKILL, with no report  (runs 1, 2)" in outcome.stderr


def test_another_programs_report_in_the_folder_does_not_count(repeat):
    outcome = repeat(
        1,
        """
        import subprocess
        del os.environ["CRASHGUARD_RUN"]
        subprocess.run([sys.executable, "-c", "import os; os.abort()"])
        """,
    )
    assert (outcome.returncode, len(outcome.reports)) == (0, 1)


def test_each_run_reads_a_file_on_standard_input_afresh(python, tmp_path):
    (tmp_path / "input").write_text("abc")
    launcher = ["sh", "-c", '"$@" < input', "-", *harness.COMMAND, "run", "--repeat", "2"]
    assert python("print(input())", launcher=launcher).stdout == "abc\nabc\n"


def test_a_missing_command_is_tried_once(cli):
    outcome = cli("run", "--repeat", "5", "no-such-command")
    assert (outcome.returncode, len(outcome.stderr.splitlines())) == (127, 1)


@pytest.mark.parametrize(("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)])
def test_an_interruption_gives_the_tally_so_far(tmp_path, send, number):
    script = """
        if run == 1:
            os.abort()
        if run == 3:
            os.symlink(str(os.getpid()), "pid")
            time.sleep(60)
    """
    (tmp_path / "app.py").write_text(COUNTED + textwrap.dedent(script))
    with subprocess.Popen(
        [*harness.COMMAND, "run", "--repeat", "100", "app.py"],
        cwd=tmp_path,
        env=harness.child_environment(tmp_path),
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as series:
        harness.wait_for((tmp_path / "pid").is_symlink)
        send(series.pid, number)
        errors = series.communicate(timeout=30)[1]
    assert series.returncode == 128 + number
    assert f"stopped by {number.name}: 1 of 2 runs crashed." in errors
    assert not os.path.exists(f"/proc/{os.readlink(tmp_path / 'pid')}")
