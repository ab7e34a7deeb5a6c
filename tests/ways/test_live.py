import signal
import sys

import harness
import pytest

from crashguard.report.roles import frames_of

UNTIL_REPORTS = """
    import glob, time

    def until_reports(count):
        while len(glob.glob("reports/*.json")) < count:
            time.sleep(0.02)
"""
READY = "import sys\nprint('ready', flush=True)\nsys.stdin.read()\nprint('went on')"


def stacks(report):
    return [harness.functions(frames_of(thread, report)) for thread in report["threads"]]


def until_reports(program, count=1):
    harness.wait_for(lambda: len(list(program.folder.glob("*.json"))) >= count, 60)


def test_a_snapshot_has_every_thread_and_disturbs_none(python):
    script = """
        import crashguard, ctypes, os, signal, threading, time
        gate, opener = os.pipe()
        def polls():
            watched, poll = (ctypes.c_int * 2)(gate, 1), ctypes.CDLL(None).poll
            polling.append(True)
            print("poll:", poll(watched, 1, -1))
        def computes():
            while not done:
                sum(range(1000))
        done, polling = False, []
        threads = [threading.Thread(target=work, name=work.__name__) for work in (polls, computes)]
        [thread.start() for thread in threads]
        while not polling or open(f"/proc/self/task/{threads[0].native_id}/syscall").read()[0] == "r":
            time.sleep(0.05)
        signal.signal(signal.SIGCHLD, lambda *_: print("a child ended"))
        path = crashguard.snapshot()
        done = True
        os.close(opener)
        [thread.join() for thread in threads]
        print(path.exists(), crashguard.is_installed())
    """
    outcome = python(script)

    assert (outcome.returncode, outcome.stdout) == (0, "poll: 1\nTrue False\n")
    report = outcome.report
    assert (report["kind"], report["signal"], report["problems"]) == ("snapshot", None, [])
    by_name = dict(zip((thread["name"] for thread in report["threads"]), stacks(report), strict=True))
    assert "polls" in by_name["polls"] and "computes" in by_name["computes"]


def test_snapshots_from_several_threads_and_a_crash_after_them(python):
    script = """
        import concurrent.futures, crashguard, os
        crashguard.install(output="none", report_timeout=50)
        with concurrent.futures.ThreadPoolExecutor(3) as pool:
            print(len(set(pool.map(lambda _: crashguard.snapshot(), range(4)))), flush=True)
        os.abort()
    """
    outcome = python(script)

    assert (outcome.returncode, outcome.stdout) == (-signal.SIGABRT, "4\n")
    assert [report["kind"] for report in outcome.reports] == ["snapshot"] * 4 + ["crash"]


@pytest.mark.parametrize("options", [["--dump-on", "TERM,USR1"], ["--watch", "--dump-on=sigusr1,15"], None])
def test_usr1_leaves_the_program_running_and_term_ends_it(start, options):
    in_code = "import crashguard\ncrashguard.dump_on(10)\ncrashguard.dump_on(15)\n"
    program = (
        start(READY, *options) if options else start(in_code + READY, command=[sys.executable, "app.py"])
    )
    assert program.line() == "ready"

    program.send_signal(signal.SIGUSR1)
    until_reports(program)
    program.terminate()

    assert program.wait(60) == -signal.SIGTERM
    reports = program.ending().reports
    assert [(each["kind"], each["signal"]["name"]) for each in reports] == [
        ("snapshot", "SIGUSR1"),
        ("snapshot", "SIGTERM"),
    ]
    assert all("<module>" in stacks(report)[0] for report in reports)


@pytest.mark.parametrize(
    "script",
    [
        "import signal, sys\nsignal.signal(15, lambda *_: sys.exit(9))\n" + READY,
        """
        import asyncio, sys
        async def main():
            stop = asyncio.Event()
            asyncio.get_running_loop().add_signal_handler(15, stop.set)
            print("ready", flush=True)
            await stop.wait()
            sys.exit(9)
        asyncio.run(main())
        """,
    ],
    ids=["signal", "asyncio"],
)
def test_the_programs_own_handler_follows_the_dump(start, script):
    program = start(script, "--dump-on", "TERM")
    assert program.line() == "ready"

    program.terminate()

    assert program.wait(60) == 9
    assert program.ending().report["signal"]["name"] == "SIGTERM"


def test_a_watchdog_reports_each_stall_once_and_kills_nothing(python):
    script = """
    import crashguard
    with crashguard.watchdog(0.2) as dog:
        until_reports(1)
        time.sleep(0.6)
        print(len(glob.glob("reports/*.json")))
        dog.reset()
        until_reports(2)
    """
    outcome = python(UNTIL_REPORTS + script)

    assert (outcome.returncode, outcome.stdout) == (0, "1\n")
    assert [report["kind"] for report in outcome.reports] == ["hang", "hang"]
    assert all(len(report["threads"]) == 1 for report in outcome.reports)
    assert "until_reports" in stacks(outcome.reports[0])[0]
    assert "0.2 s" in outcome.stderr


def test_a_watchdog_that_is_reset_or_left_is_silent(python):
    script = """
        import crashguard, time
        with crashguard.watchdog(1) as dog:
            for _ in range(60):
                time.sleep(0.02)
                dog.reset()
        time.sleep(1.3)
    """
    outcome = python(script)

    assert (outcome.returncode, outcome.reports) == (0, [])


@pytest.mark.parametrize(
    ("stall", "frame", "holds_gil"),
    [
        ("ctypes.PyDLL(LIBRARY).spin_for_ever()", "spin_for_ever", True),
        ("ctypes.PyDLL(LIBRARY).wait_for_ever()", "wait_for_ever", True),
        ("lock = threading.Lock(); lock.acquire(); lock.acquire()", "stuck", False),
    ],
)
def test_a_hang_is_reported_whoever_has_the_gil(start, faults, stall, frame, holds_gil):
    script = f"""
        import ctypes, threading, time
        LIBRARY = {faults!r}
        def beat():
            while {holds_gil} and getattr(__import__("sys"), "_is_gil_enabled", lambda: True)():
                time.sleep(0.001)
        def stuck():
            {stall}
        threading.Thread(target=beat).start()
        stuck()
    """
    program = start(script, "--hang", "1")

    until_reports(program)

    assert program.poll() is None
    [report] = harness.reports_in(program.folder)
    assert report["kind"] == "hang"
    [thread] = [
        thread for thread, stack in zip(report["threads"], stacks(report), strict=True) if frame in stack
    ]
    assert report["python"]["free_threaded"] or thread["holds_gil"] == holds_gil


@pytest.mark.parametrize(
    "loop",
    [
        "while time.monotonic() < end: pass",
        "while time.monotonic() < end: time.sleep(0.1)",
        "for _ in range(10**9): time.monotonic() < end or exit(); sum(range(3_000_000))",
    ],
)
def test_a_program_that_moves_has_not_hung(start, loop):
    outcome = start(f"import time\nend = time.monotonic() + 1.6\n{loop}", "--hang", "1").ending()

    assert (outcome.returncode, outcome.reports) == (0, [])


def test_a_hang_after_the_interpreter_has_gone_is_reported(start, faults):
    script = f"import ctypes; ctypes.CDLL(None).on_exit(ctypes.CDLL({faults!r}).wait_for_ever, None)"
    program = start(script, "--hang", "1")

    until_reports(program)

    assert "wait_for_ever" in stacks(harness.reports_in(program.folder)[0])[0]


def test_a_forked_worker_is_watched_too(start):
    script = """
    import os
    if pid := os.fork():
        until_reports(1)
        os.kill(pid, 9)
        print(pid)
    else:
        time.sleep(60)
    """
    outcome = start(UNTIL_REPORTS + script, "--hang", "1").ending()

    assert outcome.report["process"]["pid"] == int(outcome.stdout)


@pytest.mark.parametrize(
    "call", ["dump_on(9)", "dump_on(11)", "dump_on('TERM')", "watchdog(0)", "watchdog('1')"]
)
def test_a_wrong_argument_raises(python, call):
    outcome = python(f"import crashguard; crashguard.{call}")

    assert outcome.stderr.splitlines()[-1].startswith(("ValueError: s", "TypeError: s"))
