"""`crashguard why` as a user meets it."""

import json
import os
import signal
import subprocess

import harness
import pytest


def test_it_warns_first_replays_input_and_stores_one_report_for_show(why, cli, tmp_path):
    script = """
        import crashguard
        crashguard.install("elsewhere")
        print("chatter")
        with open("read", "a") as file:
            print(len(sys.stdin.read()), file=file)
        native.crash_if_set(b"OMP_DYNAMIC")
    """
    outcome = why(script, "--format", "json", env={"OMP_DYNAMIC": "1"}, stdin=b"x" * 200_000)
    report, runs = outcome.report, (tmp_path / "runs").stat().st_size
    assert (outcome.returncode, json.loads(outcome.stdout)) == (0, report)
    assert "many times, with its side effects" in outcome.stderr.splitlines()[0]
    assert "chatter" not in outcome.stderr
    assert (tmp_path / "read").read_text().split() == ["200000"] * runs
    assert sum(each["runs"] for each in report["experiments"]) == runs
    assert "env -u OMP_DYNAMIC python app.py" in cli("show").stdout
    assert not (tmp_path / "elsewhere").exists()


def test_a_program_that_does_not_fail(why):
    outcome = why("")
    assert (outcome.returncode, outcome.reports) == (2, [])
    assert "did not fail in 30 runs" in outcome.stderr


def test_an_ordinary_exception_is_shown_without_secrets(why):
    outcome = why("raise ValueError(os.environ['API_TOKEN'])", env={"API_TOKEN": "correct-horse"})
    assert (outcome.returncode, outcome.reports) == (2, [])
    assert "ValueError: [removed]" in outcome.stderr
    assert "5 of 5 runs ended with exit status 1" in outcome.stderr


def test_a_death_that_leaves_no_report(why):
    outcome = why("os.kill(os.getpid(), 9)")
    assert (outcome.returncode, outcome.report["kind"]) == (1, "killed")


def test_the_budget_ends_a_run_that_is_too_long(why):
    outcome = why("import time; time.sleep(100)", "--budget", "1")
    assert (outcome.returncode, outcome.reports) == (2, [])
    assert "give a larger --budget" in outcome.stderr
    assert "If it hangs, give --hang" in outcome.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_keeps_what_is_known_and_leaves_no_child(write_program, tmp_path, number):
    """Its input is a pipe that is never closed."""
    write_program("""
        import time
        if run < 3:
            native.crash()
        if os.fork() == 0:
            os.setsid()
            if os.fork():
                os._exit(0)
            os.symlink(str(os.getpid()), "daemon")
        time.sleep(100)
    """)
    with subprocess.Popen(
        [*harness.COMMAND, "why", "app.py"],
        cwd=tmp_path,
        env=harness.child_environment(tmp_path),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as why:
        harness.wait_for((tmp_path / "daemon").is_symlink)
        why.send_signal(number)
        output = why.communicate(timeout=30)[0]
    assert why.returncode == 1
    assert f"when {number.name} stopped the experiments" in output
    assert harness.reports_in(tmp_path / "reports")[0]["experiments"][0]["failures"] == 2
    assert not os.path.exists(f"/proc/{os.readlink(tmp_path / 'daemon')}")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "name a script"),
        (["--budget", "soon", "-c", ""], "--budget must be a number"),
        (["--hang", "400", "-c", ""], "--hang must be less than --budget"),
        (["--repeat", "-c", ""], "unrecognized arguments: --repeat"),
        (["no-such-command"], "no such script or command"),
    ],
)
def test_bad_usage(cli, arguments, words):
    outcome = cli("why", *arguments)
    assert (outcome.returncode, len(outcome.stderr.splitlines())) == (2, 1)
    assert words in outcome.stderr
