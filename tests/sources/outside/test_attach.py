import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import harness
import pytest
from fixtures.outside import in_namespaces, needs, python_lines, state_of, thread_named
from harness import functions, in_order

from crashguard.reporter.outside import report_on_process
from crashguard.sources.outside.permission import Party, refusal

DEADLOCK = """
import threading, time
first, second, met = threading.Lock(), threading.Lock(), threading.Barrier(3)

def forward(rows):
    with first:
        met.wait()
        with second:
            pass

def backward():
    with second:
        met.wait()
        with first:
            pass

threading.Thread(target=forward, args=([1, 2],), name="forward").start()
threading.Thread(target=backward, name="backward").start()
met.wait()
time.sleep(0.1)
print("ready")
sorted([1], key=lambda _: time.sleep(60))
"""
SLEEPER = "import time; print('ready'); time.sleep(60)"


def settled(program):
    harness.wait_for(lambda: state_of(program.pid)[0] == {"S"})
    return program


def assert_deadlock(report):
    forward = thread_named(report, "forward")
    assert python_lines(forward["frames"])[0] == ("forward", "with second:")
    [rows] = [
        each for frame in forward["frames"] for each in frame.get("locals") or () if each["name"] == "rows"
    ]
    assert (rows["type"], rows["length"]) == ("list", 2)
    assert {thread["activity"] for thread in report["threads"]} == {"waiting"}
    assert (report["origin"], report["findings"][0]["id"], report["problems"]) == ("attach", "deadlock", [])
    assert "as `second`" in " ".join(report["findings"][0]["evidence"])


def test_any_python(any_python, bare, report_of):
    program = settled(bare(DEADLOCK, any_python))
    report = report_of("attach", program.pid)
    assert_deadlock(report)
    frames = thread_named(report, "MainThread")["frames"]
    kinds = "".join(each["function"] if each["kind"] == "python" else "." for each in frames)
    assert re.fullmatch(r"\.+<lambda>\.{3,}<module>\.+", kinds)
    assert {each["trust"] for each in frames if each["kind"] == "native"} == {"context", "cfi"}
    assert state_of(program.pid)[1] is False


def test_a_static_executable(bare, report_of, tmp_path):
    archives = sorted(Path("/usr/lib").glob("python3.*/config-*/libpython3.*[0-9].a"))
    if not archives:
        pytest.skip("needs the system's libpython as an archive")
    main = "int Py_BytesMain(int, char **); int main(int c, char **v) { return Py_BytesMain(c, v); }"
    command = [
        "cc",
        "-static",
        "-Wl,--eh-frame-hdr",
        "-xc",
        "-",
        "-xnone",
        archives[0],
        "-lm",
        "-lz",
        "-lexpat",
        "-o",
        tmp_path / "static",
    ]
    subprocess.run(command, input=main.encode(), check=True, capture_output=True)
    report = report_of("attach", settled(bare(SLEEPER, tmp_path / "static", env={"PYTHONHOME": "/usr"})).pid)
    assert in_order(report["threads"][0]["frames"], "nanosleep", "<module>", "Py_RunMain", "main")


def test_it_tells_waiting_from_spinning_and_from_progress(bare, report_of, faults):
    program = bare(f"""
        import ctypes, threading, time
        is_done = False
        class Counter:
            count = 0
        def poll():
            while not is_done:
                time.sleep(0.002)
        def count(counter):
            while True:
                counter.count += 1
                time.sleep(0.002)
        def spin_in_c():
            ctypes.CDLL({faults!r}).spin_for_ever()
        for target, arguments in ((poll, ()), (count, (Counter(),)), (spin_in_c, ())):
            threading.Thread(target=target, args=arguments, name=target.__name__).start()
        time.sleep(0.2)
        print("ready")
        time.sleep(60)
    """)
    report = report_of("attach", program.pid)
    assert {thread["name"]: thread["activity"] for thread in report["threads"]} == {
        "MainThread": "waiting",
        "poll": "waiting",
        "count": "progressing",
        "spin_in_c": "spinning",
    }
    assert in_order(thread_named(report, "spin_in_c")["frames"], "spin_for_ever", "spin_in_c")
    assert report["findings"] == []


@pytest.mark.parametrize(
    ("loop", "activity"),
    [("while not rows: pass", "spinning"), ("for _ in range(1 << 60): pass", "progressing")],
)
def test_a_loop_in_python(loop, activity, bare, cli):
    outcome = cli("attach", bare(f"def main(rows):\n    print('ready')\n    {loop}\nmain([])").pid)
    [thread] = outcome.report["threads"]
    [main] = [frame for frame in thread["frames"] if frame["function"] == "main"]
    assert (thread["activity"], main["locals"][0]["name"]) == (activity, "rows")
    assert {"spinning": "spinning or in one long call", "progressing": "making progress"}[
        activity
    ] in outcome.stdout


def attach_often(pid, times):
    for _ in range(times):
        report_on_process(pid, [])
    signal.signal(signal.SIGALRM, signal.SIG_DFL)


def test_no_call_fails_or_ends_short_and_no_signal_is_lost(bare, tmp_path):
    library = harness.compile_library(Path(__file__).with_name("undisturbed.c"), tmp_path / "libcalls.so")
    program = bare(f"""
        import ctypes, sys
        calls = ctypes.CDLL({str(library)!r})
        calls.start()
        print("ready")
        sys.stdin.readline()
        print(calls.finish())
    """)
    attach_often(program.pid, 25)
    program.stdin.write(b"\n")
    assert program.line() == "0"


def test_a_stopped_process_stays_stopped(bare, report_of):
    program = settled(bare(DEADLOCK))
    program.send_signal(signal.SIGSTOP)
    harness.wait_for(lambda: state_of(program.pid)[0] == {"T"})
    assert_deadlock(report_of("attach", program.pid))
    harness.wait_for(lambda: state_of(program.pid) == ({"T"}, False))
    program.send_signal(signal.SIGCONT)
    settled(program)


@pytest.mark.parametrize("state", ["S", "T"])
def test_it_is_left_as_it_was_when_attach_is_killed(state, bare, start):
    program = settled(
        bare(f"import threading\nfor _ in range(300): threading.Timer(60, int).start()\n{SLEEPER}")
    )
    if state == "T":
        program.send_signal(signal.SIGSTOP)
    status = Path(f"/proc/{program.pid}/status")
    for _ in range(10):  # The moment may pass while this process has no CPU.
        tool = start("", command=[*harness.COMMAND, "attach", str(program.pid)], stdout=subprocess.DEVNULL)
        while (is_free := "TracerPid:\t0" in status.read_text()) and tool.poll() is None:
            pass
        tool.kill()
        tool.wait()
        if not is_free:
            break
    assert not is_free
    harness.wait_for(lambda: state_of(program.pid) == ({state}, False))


def test_after_the_main_thread_has_ended(bare, report_of):
    program = bare("""
        import ctypes, threading, time
        def stay():
            time.sleep(0.2); print("ready"); time.sleep(60)
        threading.Thread(target=stay).start()
        ctypes.CDLL(None).pthread_exit(None)
    """)
    [thread] = report_of("attach", program.pid)["threads"]
    assert "stay" in functions(thread["frames"])


def test_in_a_container(bare, cli, faults, tmp_path):
    """It has other pids, and files that only it can see."""
    (tmp_path / "inside").mkdir()
    enter = f'mount -t tmpfs none inside && cp app.py {faults} inside && cd inside && exec "$@"'
    before = [*in_namespaces("--mount", "--pid", "--fork"), "sh", "-c", enter, "sh"]
    script = DEADLOCK.replace("time.sleep(60)", "__import__('ctypes').CDLL('./libfaults.so').wait_for_ever()")
    program = bare(script, before=before)
    [pid] = Path(f"/proc/{program.pid}/task/{program.pid}/children").read_text().split()
    harness.wait_for(
        lambda: "libfaults" in Path(f"/proc/{pid}/maps").read_text() and state_of(pid)[0] == {"S"}
    )

    outcome = cli("attach", pid)

    assert_deadlock(outcome.report)
    [frame] = [each for each in outcome.report["threads"][0]["frames"] if each["function"] == "wait_for_ever"]
    assert frame["line"] and frame["library"] == f"{tmp_path}/inside/libfaults.so"
    assert f"pid {pid} (1 in its container)" in outcome.stdout


def test_a_tree_of_workers_is_grouped(bare, cli):
    script = """
        import multiprocessing, time
        def work(rank, met):
            met.wait()
            if rank == 2:
                time.sleep(61)
            time.sleep(60)
        context = multiprocessing.get_context("fork")
        met = context.Barrier(5)
        workers = [context.Process(target=work, args=(rank, met)) for rank in range(4)]
        for worker in workers:
            worker.start()
        met.wait()
        time.sleep(0.3)
        print(*(worker.pid for worker in workers))
        workers[0].join()
    """
    program = bare(script, before=["sh", "-c", '"$@"; true', "sh"])
    pids = program.first_line.split()

    outcome = cli("attach", program.pid, "--children")

    lines = outcome.stdout.splitlines()
    assert "5 Python processes stand at 3 places" in lines[0] and len(outcome.reports) == 5
    assert (lines[3], lines[4].split()[:2]) == ("  1 in work (app.py:6)", ["pid", pids[2]])
    assert (lines[5], re.findall(r"(\d+) \(", lines[6])) == ("  3 in work (app.py:7)", [*pids[:2], pids[3]])
    assert outcome.stdout.count("crashguard: snapshot, pid") == 3
    assert len(json.loads(cli("attach", program.pid, "--children", "--format", "json").stdout)) == 5


def test_the_worker_with_a_cause_leads_its_tree(bare, cli):
    script = """
        import multiprocessing, threading, time
        def work(lock):
            with lock:
                with lock: pass
        context = multiprocessing.get_context("fork")
        for _ in range(2):
            context.Process(target=work, args=(threading.Lock(),)).start()
        time.sleep(0.5)
        print("started")
        context.Queue().get()
    """

    lines = cli("attach", bare(script).pid, "--children").stdout.splitlines()

    assert lines[1] == "  2 in work (app.py:5)"
    assert lines[3] == "      Likely cause: A thread waits for a lock that it holds itself."
    assert lines[4] == "  1 in <module> (app.py:11)"


def assert_one_line(outcome, text):
    assert (outcome.returncode, outcome.stdout, outcome.stderr.count("\n")) == (2, "", 1), outcome.stderr
    assert text in outcome.stderr


def test_one_that_is_gone_or_not_python(start, cli):
    program = start("", command=["cat"])
    assert_one_line(cli("attach", program.pid), "(cat) is not Python")
    program.kill()
    harness.wait_for(lambda: state_of(program.pid)[0] == {"Z"})
    assert_one_line(cli("attach", program.pid), "has ended")
    program.wait()
    assert_one_line(cli("attach", program.pid), "there is no process")


def test_one_that_is_traced(bare, cli):
    program = bare("""
        import ctypes, os, time
        if not os.fork():
            ctypes.CDLL(None).ptrace(0, 0, 0, 0)  # PTRACE_TRACEME
            print(os.getpid())
        time.sleep(60)
    """)
    assert_one_line(cli("attach", program.first_line), f"is already traced by python (pid {program.pid})")


@pytest.mark.parametrize(
    ("sets", "said"),
    [
        (["--securebits=+noroot"], "it runs as uid 4242, gid 0, and you are uid 0, gid 0. Run: sudo "),
        (["--bounding-set=-sys_ptrace"], "lacks the capability SYS_PTRACE. From the host, run: docker exec"),
    ],
)
def test_without_the_right(sets, said, bare, tmp_path):
    needs("setpriv")
    if os.geteuid():
        pytest.skip("needs root, to be two users")
    program = bare(f"import os, time; os.setuid(4242); {SLEEPER}")
    outcome = harness.run(
        ["setpriv", "--inh-caps=-all", *sets, *harness.COMMAND, "attach", program.pid], tmp_path
    )
    assert_one_line(outcome, said)
    assert f"{sys.executable} -m crashguard attach {program.pid}" in outcome.stderr


@pytest.mark.parametrize(("scope", "said"), [(1, "ancestors read it. Run: sudo IT"), (3, "--dump-on USR1")])
def test_the_words_for_yama(scope, said):
    """A test may not change the kernel's setting."""
    user = Party({1000}, {1000}, 0, (1 << 40) - 1)
    assert f"ptrace_scope is {scope}" in (text := refusal(user, user, scope, "IT")) and said in text
