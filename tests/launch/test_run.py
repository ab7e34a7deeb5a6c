import ctypes.util
import json
import os
import shutil
import signal
import sys

import harness
import pytest

RUN = [*harness.COMMAND, "run"]
SELF_PORTRAIT = """
import json, os, signal, sys
main = sys.modules["__main__"]
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
print(json.dumps([
    sys.argv, sys.orig_argv, sys.path, repr(sys.flags), sys._xoptions, sys.stdin.read(),
    sorted(vars(main)), getattr(main, "__file__", None), getattr(main.__spec__, "name", None),
    status["SigIgn"], status["SigBlk"], os.listdir("/proc/self/fd"), repr(signal.getsignal(signal.SIGINT)),
    {k: v for k, v in os.environ.items() if not k.startswith(("CRASHGUARD", "LD_PRELOAD"))},
]))
print("on stderr", file=sys.stderr)
sys.exit(7)
"""


@pytest.mark.parametrize(
    "words",
    [
        ["app.py", "--watch", "a b", ""],
        ["-m", "app", "-x"],
        ["-c", SELF_PORTRAIT, "--help"],
        ["-uB", "-X", "utf8", "-Wignore", "app.py"],
        ["-I", "app.py"],
        ["plain-file"],
        ["folder"],
    ],
    ids=lambda words: words[0],
)
def test_a_program_sees_what_it_sees_without_the_wrapper(tmp_path, write, words):
    for name in ("app.py", "plain-file", "folder/__main__.py"):
        write(name, SELF_PORTRAIT)
    env = {"LANG": "C", "LC_ALL": None, "LC_CTYPE": None}

    bare, wrapped = (
        harness.run([*way, *words], tmp_path, env, stdin=b"in") for way in ([sys.executable], RUN)
    )

    assert json.loads(wrapped.stdout) == json.loads(bare.stdout)
    assert (wrapped.returncode, wrapped.stderr) == (7, "on stderr\n")


def test_a_script_can_come_from_standard_input(cli):
    assert cli("run", "-", stdin=b"import os; os.abort()").report["signal"]["name"] == "SIGABRT"


def test_no_parent_is_left_and_ctrl_c_acts_as_usual(start):
    program = start("import os, time; print(os.getpid(), flush=True); time.sleep(60)")
    assert int(program.line()) == program.pid

    program.send_signal(signal.SIGINT)

    outcome = program.ending()
    assert (outcome.returncode, outcome.reports) == (-signal.SIGINT, [])
    assert "crashguard" not in outcome.stderr.replace(str(outcome.folder.parent), "")


def test_a_command_reaches_the_python_that_it_starts_in_another_folder(cli):
    script = f"mkdir elsewhere; cd elsewhere; {sys.executable} -c 'import os; os.abort()'; yes | head -1"

    outcome = cli("run", "sh", "-c", script, env={"CRASHGUARD_DIR": "reports"})

    assert (outcome.returncode, outcome.stdout) == (0, "y\n")
    assert outcome.report["process"]["parent"]["command"][0] == "sh"
    assert "Broken pipe" not in outcome.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ([], 2, "name a script"),
        (["absent.py"], 2, "absent.py: no such script"),
        (["no-such-command"], 127, "no such script or command"),
        (["--", "."], 126, "Permission denied"),
        (["--wach", "x"], 2, "unknown option --wach"),
        (["-Z", "x"], 2, "unknown option -Z"),
        (["-m"], 2, "-m needs a value"),
        (["-u", "absent.py"], 2, "absent.py"),
        (["--hang"], 2, "--hang needs a value"),
        (["--hang", "soon", "true"], 2, "'soon'"),
        (["--hang=nan", "true"], 2, "'nan'"),
        (["--dump-on", "TREM", "true"], 2, "'TREM'"),
        (["--dump-on", "KILL", "true"], 2, "'KILL'"),
    ],
)
def test_a_mistake_gets_one_line(cli, arguments, status, words):
    outcome = cli("run", *arguments)

    [line] = outcome.stderr.splitlines()
    assert words in line
    assert outcome.returncode == status


def test_the_variable_turns_the_wrapper_off(cli):
    outcome = cli("run", "-c", "import os; os.abort()", env={"CRASHGUARD": "0"})

    assert (outcome.returncode, outcome.stderr, outcome.reports) == (-signal.SIGABRT, "", [])


def call(library, function):
    return f"import ctypes; raise SystemExit(ctypes.CDLL({library!r}).{function}())"


@pytest.mark.parametrize(
    ("function", "status", "frame"),
    [
        ("overflow_on_own_thread", -signal.SIGSEGV, "descend"),
        ("fault_on_deaf_thread", -signal.SIGSEGV, "read_null"),
        ("fault_under_own_handler", 77, "read_null"),
    ],
)
@pytest.mark.parametrize("allocator", [None, "tcmalloc_minimal", "jemalloc"])
def test_the_shim_covers_what_install_cannot(cli, faults, function, status, frame, allocator):
    preloaded = allocator and (ctypes.util.find_library(allocator) or pytest.skip(f"needs lib{allocator}"))

    outcome = cli("run", "-c", call(faults, function), env={"LD_PRELOAD": preloaded})

    assert outcome.returncode == status
    assert frame in harness.functions(harness.crashed_thread(outcome.report)["frames"])[0]
    assert not allocator or preloaded in outcome.report["process"]["allocator"]


def test_a_library_gets_its_own_handler_back(cli, faults):
    assert cli("run", "-c", call(faults, "sees_own_handler")).returncode == 1


def test_the_shim_is_harmless_where_crashguard_is_not(cli, faults):
    without_the_package = f'{sys.executable} -S -c "{call(faults, "fault_under_own_handler")}"'
    script = f"{without_the_package}; echo $?; trap 'echo caught' SEGV; kill -SEGV $$; seq 3 | sort -r"

    outcome = cli("run", "bash", "-c", script)

    assert (outcome.stdout.split(), outcome.stderr) == (["77", "caught", "3", "2", "1"], "")
    assert outcome.reports == []


def test_a_wrapper_inside_a_wrapper_preloads_once(cli):
    outcome = cli("run", *RUN, "printenv", "LD_PRELOAD")

    assert outcome.stdout.count("libcrashguard_shim") == 1


def test_the_shim_loads_from_a_folder_with_a_space(tmp_path, faults):
    package = os.path.dirname(harness.crashguard.__file__)
    shutil.copytree(package, tmp_path / "my packages" / "crashguard")
    env = {"PYTHONPATH": tmp_path / "my packages", "TMPDIR": tmp_path}

    outcome = harness.run([*RUN, "-c", call(faults, "fault_on_deaf_thread")], tmp_path, env)

    assert outcome.report["environment"]["LD_PRELOAD"].startswith(str(tmp_path / "crashguard-"))
