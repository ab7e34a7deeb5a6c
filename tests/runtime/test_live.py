import os
import signal
import sys
import tempfile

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


def test_snapshots_interrupt_no_call_of_a_thread_that_runs_between_waits(python, faults):
    script = f"""
        import concurrent.futures, crashguard, ctypes
        crashguard.install(output="none")
        native = ctypes.CDLL({faults!r})
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            counts = pool.map(native.count_interruptions, [0, 100, 10_000, 100_000])
            for _ in range(12):
                crashguard.snapshot()
            ctypes.c_int.in_dll(native, "is_closed").value = 1
        print(sum(counts))
    """
    outcome = python(script, timeout=120)

    assert (outcome.returncode, outcome.stdout) == (0, "0\n")
    threads = [thread for report in outcome.reports for thread in report["threads"][1:]]
    assert any(thread.get("stopped", True) for thread in threads)
    assert all(any("count_interruptions" in stack for stack in stacks(report)) for report in outcome.reports)


@pytest.mark.parametrize("snapshot", ["crashguard.snapshot()", "signal.raise_signal(signal.SIGUSR1)"])
@pytest.mark.parametrize("roles", ["take_snapshots, compute", "compute, take_snapshots"])
def test_ignored_signals_interrupt_no_call_during_a_snapshot(python, snapshot, roles):
    # They are aimed at the main thread, which either reports or stands still.
    script = f"""
        import concurrent.futures, crashguard, ctypes, hashlib, os, signal, time
        crashguard.install(output="none")
        crashguard.dump_on(signal.SIGUSR1)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        program, done = os.getpid(), []
        def pester():
            while os.getppid() == program:
                os.kill(program, signal.SIGHUP), os.kill(program, signal.SIGCHLD), time.sleep(0.0005)
            os._exit(0)
        def wait():
            libc, event, failures = ctypes.CDLL(None), ctypes.create_string_buffer(16), 0
            watcher = libc.epoll_create1(0)
            while not done:
                failures += libc.epoll_wait(watcher, event, 1, 50) < 0
            return failures
        def compute():
            while not done:
                hashlib.pbkdf2_hmac("sha256", b"", b"", 100_000)
        def take_snapshots():
            for _ in range(3):
                {snapshot}
            done.append(True)
        main, other = {roles}
        with concurrent.futures.ThreadPoolExecutor(2) as pool:
            count = pool.submit(wait)
            pool.submit(lambda: time.sleep(0.2) or other())
            os.fork() or pester()
            main()
        print(count.result())
    """
    outcome = python(script, timeout=120)

    assert (outcome.returncode, outcome.stdout, len(outcome.reports)) == (0, "0\n", 3)


def test_the_program_runs_on_while_its_copy_is_reported_with_the_values_that_it_had(python):
    # The reporter cannot finish until the program has emptied the pipe that it prints on.
    script = """
        import crashguard, fcntl, os, signal
        source, sink = os.pipe()
        os.write(sink, bytes(fcntl.fcntl(sink, fcntl.F_GETPIPE_SZ)))
        crashguard.install(file=sink, locals="values")
        crashguard.dump_on(signal.SIGUSR1)
        def work():
            stage = "before"
            signal.raise_signal(signal.SIGUSR1)
            stage = "after"
            text = b""
            while b"Report:" not in text:
                text += os.read(source, 1 << 16)
        work()
        try:
            os.wait()
        except ChildProcessError:
            print("no child")
    """
    outcome = python(script)

    assert (outcome.returncode, outcome.stdout) == (0, "no child\n")
    [frame] = [frame for frame in outcome.report["threads"][0]["frames"] if frame.get("function") == "work"]
    assert {local["name"]: local["value"] for local in frame["locals"]}["stage"] == "'before'"


def test_no_thread_goes_on_after_a_signal_that_ends_the_program(python):
    script = """
        import crashguard, os, signal, threading, time
        crashguard.dump_on(signal.SIGTERM)
        def leave():
            while not os.path.exists("reports"):
                time.sleep(0.001)
            os._exit(0)
        threading.Thread(target=leave).start()
        signal.raise_signal(signal.SIGTERM)
    """
    outcome = python(script)

    assert (outcome.returncode, outcome.report["kind"]) == (-signal.SIGTERM, "snapshot")


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
@pytest.mark.parametrize(
    ("change", "is_hidden"),
    [
        ("os.setresuid(65534, 65534, 65534)", False),
        # With mixed ids, as under Yama, none but the process itself may read its threads' registers.
        ("os.setresuid(65534, 65533, 65534); libc.prctl(4, 1, 0, 0, 0)", False),
        # A process that shuts itself off by its own wish stays so.
        ("os.seteuid(65534); crashguard.install(); libc.prctl(4, 0, 0, 0, 0)", True),
    ],
    ids=["setuid", "like-yama", "not-dumpable"],
)
def test_a_waiting_threads_native_frames_or_the_reason(python, cli, faults, change, is_hidden):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        script = f"""
            import crashguard, crashguard.runtime.live, ctypes, os, pathlib, threading, time
            libc, native = ctypes.CDLL(None), ctypes.CDLL({faults!r})
            os.environ["CRASHGUARD_DIR"] = {folder!r}
            crashguard.runtime.bindings()
            {"" if is_hidden else "crashguard.install()"}
            waiter = threading.Thread(target=native.wait_for_ever, daemon=True)
            waiter.start()
            while not open(f"/proc/self/task/{{waiter.native_id}}/wchan").read().endswith("pause"):
                time.sleep(0.01)
            {change}
            before = libc.prctl(3, 0, 0, 0, 0)
            crashguard.snapshot()
            print(libc.prctl(3, 0, 0, 0, 0) == before)
        """
        assert python(script).stdout == "True\n"
        cli("list", "--dir", folder)
        [report] = harness.reports_in(folder)

    libraries = [frame.get("library") for frame in report["threads"][1]["frames"]]
    reasons = [problem["reason"] for problem in report["problems"] if problem["step"] == "native frames"]
    assert (faults in libraries, len(reasons)) == (not is_hidden, is_hidden)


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
