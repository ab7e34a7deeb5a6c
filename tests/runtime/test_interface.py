"""The public calls."""

import json
import signal
import stat

import pytest
from harness import crashed_thread, reports_in, validated

import crashguard


def test_a_crash_leaves_one_report_and_the_same_death(program):
    outcome = program("crashguard.install(); crash()")
    report = outcome.report
    assert outcome.returncode == -signal.SIGSEGV
    assert report["signal"] == {"name": "SIGSEGV", "code": "SEGV_MAPERR", "address": "0x28"}
    assert report["problems"] == []
    assert [path.suffix for path in outcome.folder.iterdir()] == [".json"]
    assert "read_at" in outcome.stderr and "app.py" in outcome.stderr and "\x1b" not in outcome.stderr
    assert len(outcome.stderr.splitlines()) <= 40
    assert report["libraries"][0]["path"] in {mapping["path"] for mapping in report["memory_map"]}
    assert report["process"]["command"][-1] == "app.py"


@pytest.mark.parametrize("name", ["SIGSEGV", "SIGBUS", "SIGABRT", "SIGILL", "SIGFPE", "SIGTRAP", "SIGSYS"])
def test_every_crash_signal_is_reported(program, name):
    outcome = program(f"crashguard.install(); signal.raise_signal(signal.{name})")
    assert outcome.returncode == -signal.Signals[name]
    assert outcome.report["signal"] == {"name": name, "code": "SI_TKILL", "address": None}


def test_installing_imports_and_starts_next_to_nothing(python):
    outcome = python("""
        import os, sys
        before, descriptors = set(sys.modules), os.listdir("/proc/self/fd")
        import crashguard
        crashguard.install()
        assert os.listdir("/proc/self/fd") == descriptors and len(os.listdir("/proc/self/task")) == 1
        print(*(name for name in set(sys.modules) - before if "crashguard" not in name))
    """)
    assert outcome.returncode == 0, outcome.stderr
    assert set(outcome.stdout.split()) <= {"atexit", "time"}
    assert not outcome.folder.exists()


@pytest.mark.parametrize("first", ["pass", "crashguard.annotate('job', 7)"])
def test_a_package_gets_the_cffi_back_end_that_it_brings(python, tmp_path, first):
    (tmp_path / "bundled").mkdir()
    (tmp_path / "bundled/_cffi_backend.py").write_text("__version__ = '1.14.6'")
    outcome = python(f"""
        import crashguard, os, sys
        crashguard.install()
        {first}
        sys.path.insert(0, "bundled")
        import _cffi_backend
        crashguard.breadcrumb("imported")
        print(_cffi_backend.__version__, crashguard.status()["reason"], flush=True)
        os.abort()
    """)
    assert outcome.stdout.startswith("1.14.6 cffi does not load" if first == "pass" else "1.14.6 None")
    assert outcome.report["annotations"] == ({} if first == "pass" else {"job": "7"})


def test_cffi_works_for_the_program_after_we_have_used_it(python):
    script = (
        "import crashguard; crashguard.annotate('job', 7); import cffi; print(cffi.FFI().new('int *', 7)[0])"
    )
    assert python(script).stdout == "7\n"


def test_an_option_keeps_its_setting_else_takes_its_variable(program, tmp_path):
    outcome = program(
        """
        import json
        crashguard.install("first", report_timeout=3)
        os.chdir("/")
        crashguard.install(locals="none")
        print(json.dumps(crashguard.status()))
        """,
        env={"CRASHGUARD_OUTPUT": "full", "CRASHGUARD_REPORT_TIMEOUT": "5"},
    )
    status = json.loads(outcome.stdout)
    assert status["directory"] == str(tmp_path / "first")
    assert (status["report_timeout"], status["output"], status["locals"]) == (3, "full", "none")
    assert set(status["signals"].values()) == {"crashguard"}


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"directory": 3}, TypeError),
        ({"directory": ""}, ValueError),
        ({"output": "loud"}, ValueError),
        ({"locals": True}, ValueError),
        ({"children": "yes"}, TypeError),
        ({"file": "crash.log"}, TypeError),
        ({"file": -1}, ValueError),
        ({"report_timeout": 0}, ValueError),
        ({"report_timeout": float("nan")}, ValueError),
        ({"report_timeout": "3"}, TypeError),
    ],
)
def test_a_wrong_argument_raises_and_installs_nothing(options, error):
    with pytest.raises(error, match=next(iter(options))):
        crashguard.install(**options)
    assert not crashguard.is_installed()


@pytest.mark.parametrize("variable", ["CRASHGUARD_OUTPUT", "CRASHGUARD_LOCALS", "CRASHGUARD_REPORT_TIMEOUT"])
def test_a_wrong_variable_gets_one_line_and_the_default(program, variable):
    outcome = program("crashguard.install(); crashguard.install(); crash()", env={variable: "bogus"})
    [line] = [line for line in outcome.stderr.splitlines() if "bogus" in line]
    assert variable in line
    assert outcome.report["kind"] == "crash"


@pytest.mark.parametrize("script", ["crashguard.install(); crashguard.uninstall()", "pass"])
def test_no_report_unless_installed(program, script):
    outcome = program(f"{script}\nassert not crashguard.is_installed()\ncrash()")
    assert (outcome.returncode, outcome.stderr, outcome.reports) == (-signal.SIGSEGV, "", [])


def test_the_variable_overrules_the_code(program):
    outcome = program("crashguard.install(); crash()", env={"CRASHGUARD": "0"})
    assert (outcome.returncode, outcome.stderr, outcome.reports) == (-signal.SIGSEGV, "", [])


def test_installing_again_and_from_threads(program):
    outcome = program("""
        for _ in range(100):
            crashguard.install()
            crashguard.uninstall()
        threads = [threading.Thread(target=crashguard.install, args=(f"d{n}",)) for n in range(8)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        crashguard.install("reports")
        crash()
    """)
    assert outcome.returncode == -signal.SIGSEGV
    assert outcome.report["problems"] == []


def test_output_forms(program):
    as_json = program("crashguard.install(output='json'); crash()")
    assert validated(json.loads(as_json.stderr)) == as_json.report
    assert "libc.so" in program("crashguard.install(output='full'); crash()").stderr
    silent = program("crashguard.install(output='none'); crash()")
    assert (silent.stderr, len(silent.reports)) == ("", 3)


def test_printing_on_a_file_that_the_program_has_dropped(program, tmp_path):
    outcome = program("crashguard.install(file=open('crash.log', 'w')); crash()")
    assert outcome.stderr == ""
    assert "read_at" in (tmp_path / "crash.log").read_text()


def test_a_data_file_that_took_the_descriptor_is_not_written_to(program, tmp_path):
    outcome = program("""
        log = open("crash.log", "w")
        crashguard.install(file=log)
        log.close()
        data = open("data.bin", "w")
        crash()
    """)
    assert (tmp_path / "data.bin").read_text() == ""
    assert "read_at" in outcome.stderr


@pytest.mark.parametrize(("env", "has_colour"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(program, env, has_colour):
    outcome = program(
        """
        import pty
        def child():
            crashguard.install()
            crash()
        pid, terminal = pty.fork()
        if pid == 0:
            child()
        try:
            while text := os.read(terminal, 4096):
                os.write(1, text)
        except OSError:
            pass
        """,
        env={"TERM": "xterm", "NO_COLOR": None} | env,
    )
    assert "read_at" in outcome.stdout
    assert ("\x1b[" in outcome.stdout) == has_colour


def test_the_default_folder_is_private_and_a_named_one_follows_the_umask(program, tmp_path):
    program(
        "crashguard.install(); crash()", env={"CRASHGUARD_DIR": None, "XDG_STATE_HOME": tmp_path / "state"}
    )
    program("os.umask(0o027); crashguard.install(); crash()")
    for folder, modes in (("state/crashguard", (0o700, 0o600)), ("reports", (0o750, 0o640))):
        paths = [tmp_path / folder, *(tmp_path / folder).iterdir()]
        assert tuple(stat.S_IMODE(path.stat().st_mode) for path in paths) == modes


def test_annotations_and_breadcrumbs(program):
    report = program("""
        crashguard.annotate("early", 1)
        crashguard.install()
        crashguard.annotate("step", 1); crashguard.annotate("step", 2)
        crashguard.annotate("gone", 1); crashguard.annotate("gone", None)
        crashguard.annotate("odd \\0 \\udc80", "é" * 5000)
        crashguard.annotate("api_token", "hunter2hunter2")
        for number in range(250):
            crashguard.breadcrumb(f"batch {number}")
        ready = threading.Barrier(2)
        def work():
            crashguard.annotate("file", "a.csv", thread=True)
            ready.wait()
            time.sleep(60)
        ended = threading.Thread(target=crashguard.annotate, args=("old", 1), kwargs={"thread": True})
        ended.start(); ended.join()
        threading.Thread(target=work, daemon=True).start()
        crashguard.annotate("file", "b.csv", thread=True)
        ready.wait()
        crash()
    """).report
    notes = report["annotations"]
    assert (notes["early"], notes["step"], "gone" in notes) == ("1", "2", False)
    assert notes["odd \0 \udc80"] == "é" * 997 + "..."
    assert "hunter2" not in json.dumps(report)
    assert [crumb["text"] for crumb in report["breadcrumbs"]] == [f"batch {n}" for n in range(150, 250)]
    assert crashed_thread(report)["annotations"] == {"file": "b.csv"}
    assert [t["annotations"] for t in report["threads"] if t["annotations"] and not t["crashed"]] == [
        {"file": "a.csv"}
    ]


def test_only_variables_that_bear_on_native_code(program):
    env = {
        "OMP_NUM_THREADS": "3",
        "DATABASE_URL": "unrelated",
        "NCCL_SECRET": "hunter2hunter2",
        "LD_PRELOAD": None,
    }
    report = program("crashguard.install(); os.environ['MALLOC_ARENA_MAX'] = '2'; crash()", env=env).report
    assert (
        report["environment"].items()
        >= {"OMP_NUM_THREADS": "3", "MALLOC_ARENA_MAX": "2", "LD_PRELOAD": None}.items()
    )
    assert "unrelated" not in json.dumps(report) and "hunter2" not in json.dumps(report)


def test_load_and_last(program, python, tmp_path):
    assert python("import crashguard; print(crashguard.last())").stdout == "None\n"
    folder = program("crashguard.install(); crash()").folder
    [path] = folder.iterdir()
    assert crashguard.load(path).to_dict() == reports_in(folder)[0]
    assert "read_at" in python("import crashguard; print(crashguard.last())").stdout
    with pytest.raises(ValueError, match="not a crashguard report"):
        crashguard.load(tmp_path / "app.py")


def test_the_users_own_modules_do_not_reach_the_reporter(program, tmp_path):
    for name in ("json", "re", "elftools", "struct", "sitecustomize", "multi_demangle"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit(3)")
    (tmp_path / "struct.py").unlink()  # ctypes needs it.
    outcome = program("crashguard.install(); crash()", env={"PYTHONSAFEPATH": "1"})
    assert outcome.report["problems"] == []
