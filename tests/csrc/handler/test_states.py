"""A process that is badly off. tests/cases/hostile has more."""

import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import harness
import pytest
from fixtures import outside
from harness import crashed_thread, in_order

REFUSE, TRAP = 0x50001, 0x30000  # seccomp's actions: fail with EPERM, and send SIGSYS.
LIBPYTHON = Path(sysconfig.get_config_var("LIBDIR"), f"libpython{sysconfig.get_config_var('LDVERSION')}.so")

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def assert_full_report(outcome):
    assert outcome.returncode == -signal.SIGSEGV, outcome.stderr
    assert in_order(crashed_thread(outcome.report)["frames"], "read_at", "crash", "<module>")


def assert_finished_later(outcome, cli):
    assert outcome.returncode == -signal.SIGSEGV, outcome.stderr
    assert "libstates.so+0x" in outcome.stderr and "app.py" in outcome.stderr
    assert [path.suffix for path in outcome.folder.iterdir()] == [".raw"]
    assert "read_at" in cli("list").stdout
    assert [path.suffix for path in outcome.folder.iterdir()] == [".json"]
    assert_full_report(outcome)


def in_namespaces(*kinds):
    return (*outside.in_namespaces(*kinds), sys.executable)


@pytest.mark.parametrize(
    "call", ["process_vm_readv", "ptrace", "flock", "timer_create", "getrandom", "rt_tgsigqueueinfo"]
)
def test_a_system_call_is_refused(program, call):
    script = (
        f"crashguard.install(); assert native.forbid(native.number_of(b'{call}'), {REFUSE}) == 0; crash()"
    )
    assert_full_report(program(script))


@pytest.mark.parametrize("call", ["clone", "execve"])
def test_no_process_can_be_started(program, cli, call):
    script = (
        f"crashguard.install(); assert native.forbid(native.number_of(b'{call}'), {REFUSE}) == 0; crash()"
    )
    assert_finished_later(program(script), cli)


@pytest.mark.parametrize("call", ["process_vm_readv", "ptrace", "clone", "execve", "timer_create"])
def test_a_system_call_is_trapped(program, call):
    outcome = program(f"crashguard.install(); native.forbid(native.number_of(b'{call}'), {TRAP}); crash()")
    assert outcome.returncode == -signal.SIGSEGV
    assert "app.py" in outcome.stderr


def test_the_programs_own_forbidden_call(program):
    outcome = program(
        f"crashguard.install(); native.forbid(native.number_of(b'getppid'), {TRAP}); os.getppid()"
    )
    assert outcome.returncode == -signal.SIGSYS
    assert outcome.report["signal"]["code"] == "SYS_SECCOMP"


def test_a_frozen_application_is_not_started_again(program, cli):
    assert_finished_later(program("sys.frozen = True; crashguard.install(); crash()"), cli)


@pytest.mark.not_for(not LIBPYTHON.exists(), reason="this Python has no shared library")
def test_an_embedding_application_is_not_started_again(prelude, tmp_path):
    config = sysconfig.get_config_var
    (tmp_path / "host.c").write_text("""
        #include <Python.h>
        int main(int count, char **words) {
            fputs("started\\n", stdout), fflush(stdout);
            Py_Initialize();
            return PyRun_SimpleString(words[count - 1]);
        }
    """)
    flags = [
        f"-I{config('INCLUDEPY')}",
        LIBPYTHON,
        f"-Wl,-rpath,{config('LIBDIR')}",
    ]
    subprocess.run(["cc", "host.c", "-o", "host", *flags], cwd=tmp_path, check=True)
    start = f"import site, sys; site.addsitedir({sysconfig.get_path('purelib')!r}); sys.executable = './host'"
    outcome = harness.run(
        ["./host", f"{start}{prelude}crashguard.install(); crash()"],
        tmp_path,
        {"PYTHONHOME": sys.base_prefix},
    )
    assert outcome.stdout == "started\n"
    assert_full_report(outcome)


@pytest.mark.parametrize("folder", ["/proc/nowhere", "app.py/reports"])
def test_a_folder_that_cannot_be_written(program, folder):
    outcome = program(f"crashguard.install({folder!r}); crash()")
    assert outcome.returncode == -signal.SIGSEGV
    assert (
        "read_at" in outcome.stderr and "could not be stored" in outcome.stderr and folder in outcome.stderr
    )


@pytest.mark.parametrize(("options", "reason"), [("size=4k", "No space left"), ("ro", "Read-only")])
def test_a_full_or_read_only_disk(program, options, reason):
    mount = f"mkdir disk; mount -t tmpfs -o {options} none disk"
    script = f"os.system({mount!r}); crashguard.install('disk'); crash()"
    outcome = program(script, launcher=in_namespaces("--mount"))
    assert outcome.returncode == -signal.SIGSEGV
    assert "read_at" in outcome.stderr and reason in outcome.stderr


@pytest.mark.parametrize("size", [0, 2048])
def test_a_hard_limit_on_file_size_costs_neither_the_death_nor_the_summary(program, size):
    script = f"crashguard.install(); resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size})); crash()"
    outcome = program(
        script, launcher=("bash", "-c", 'set -o pipefail; "$@" 2>&1 | cat', "-", sys.executable)
    )
    assert outcome.returncode == 128 + signal.SIGSEGV
    assert "read_at in libstates.so read through a null" in outcome.stdout
    assert "File too large" in outcome.stdout


# With no daemon to answer its first request, every call into this file system waits.
DEAD_MOUNT = """
    os.mkdir("dead")
    options = f"fd={os.open('/dev/fuse', os.O_RDWR)},rootmode=40000,user_id=0,group_id=0"
    assert ctypes.CDLL(None).mount(b"none", b"dead", b"fuse", 0, options.encode()) == 0
"""


@pytest.mark.parametrize("has_reporter", [True, False])
def test_a_folder_that_never_answers_costs_no_frame(program, has_reporter):
    script = (
        f"    sys.frozen = {not has_reporter}; crashguard.install('dead/reports', report_timeout=5); crash()"
    )
    outcome = program(DEAD_MOUNT + script, launcher=in_namespaces("--mount"))
    assert outcome.returncode == -signal.SIGSEGV
    assert outcome.stderr.count("crashguard: SIGSEGV at" if has_reporter else "crashguard: SIGSEGV") == 1
    assert ("read_at" if has_reporter else "libstates.so+0x") in outcome.stderr
    assert "app.py" in outcome.stderr and "not answer" in outcome.stderr


def test_a_snapshot_into_a_folder_that_never_answers_ends(program):
    script = "    crashguard.install('dead/reports', report_timeout=2); crashguard.snapshot()"
    outcome = program(DEAD_MOUNT + script, launcher=in_namespaces("--mount"))
    assert "OSError: no snapshot could be stored" in outcome.stderr


def test_a_raw_record_is_private_in_any_folder_and_its_report_follows_the_umask(program, cli):
    outcome = program("os.umask(0o022); sys.frozen = True; crashguard.install(); crash()")
    [record] = outcome.folder.iterdir()
    assert record.stat().st_mode & 0o777 == 0o600
    harness.run(["sh", "-c", 'umask 022; "$@"', "-", *harness.COMMAND, "list"], outcome.folder.parent)
    assert record.with_suffix(".json").stat().st_mode & 0o777 == 0o644


def test_a_storm_of_workers_gives_one_fingerprint_and_leaves_no_draft(program, cli):
    outcome = program("""
        crashguard.install(report_timeout=4)
        gate, opener = os.pipe()
        for _ in range(64):
            if os.fork() == 0:
                os.read(gate, 1)
                crash()
        os.write(opener, bytes(64))
        print(*{os.waitstatus_to_exitcode(os.wait()[1]) for _ in range(64)})
    """)
    assert outcome.stdout == f"{-signal.SIGSEGV}\n"
    cli("list")
    assert [path.suffix for path in outcome.folder.iterdir()] == [".json"] * 64
    assert len({(each["fingerprint"], each["findings"][0]["id"]) for each in outcome.reports}) == 1


@pytest.mark.parametrize("where", ["crash_in_thread", "bystander"])
@pytest.mark.parametrize("filler", [0, 0x41, 0x0A, 0xA5])
@pytest.mark.not_for(platform.machine() != "x86_64", reason="elsewhere the thread pointer is a register")
def test_a_threads_control_block_is_overwritten(program, where, filler):
    outcome = program(f"""
        crashguard.install()
        def crash_in_thread():
            native.wreck_own_block({filler}, ctypes.c_void_p(0x28))
        def bystander():
            native.wreck_own_block({filler}, None)
        threading.Thread(target={where}).start()
        while not ctypes.c_int.in_dll(native, "is_waiting").value:
            time.sleep(0.01)
        crash()
    """)
    assert outcome.returncode == -signal.SIGSEGV
    assert any(in_order(each["frames"], "wreck_own_block", where) for each in outcome.report["threads"])


def test_under_gdb_no_signal_of_ours_stops_the_debugger(program):
    if not shutil.which("gdb"):
        pytest.skip("needs gdb")
    gdb = (
        "gdb",
        "-batch",
        "-nx",
        "-ex",
        "run",
        "-ex",
        "continue",
        "-ex",
        "continue",
        "--args",
        sys.executable,
    )
    script = "crashguard.install(); threading.Thread(target=time.sleep, args=(60,)).start(); crash()"
    outcome = program(script, launcher=gdb)
    assert set(re.findall(r"signal (SIG\w+)", outcome.stdout)) == {"SIGSEGV"}
    assert len(outcome.report["threads"]) == 2 and outcome.report["problems"] == []


@pytest.mark.parametrize(
    "limit", ["NOFILE, (0, 0)", "NOFILE, (4, 4)", "AS, (1 << 20, 1 << 20)", "STACK, (8192, 8192)"]
)
def test_a_hard_limit_still_leaves_the_stack(program, limit):
    outcome = program(f"crashguard.install(); resource.setrlimit(resource.RLIMIT_{limit}); crash()")
    assert outcome.returncode == -signal.SIGSEGV
    assert "libstates.so" in outcome.stderr or "read_at" in outcome.stderr
    assert "app.py" in outcome.stderr


def test_without_proc(program):
    outcome = program(
        "crashguard.install(); os.system('mount -t tmpfs none /proc'); crash()",
        launcher=in_namespaces("--mount"),
    )
    assert_full_report(outcome)
    assert "memory map" in [problem["step"] for problem in outcome.report["problems"]]


@pytest.mark.parametrize("mount", [["--mount-proc"], []])
@pytest.mark.parametrize("ending", ["crash()", "os.abort()"])
def test_as_the_first_process_of_a_container(program, ending, mount):
    launcher = in_namespaces("--pid", "--fork", *mount)
    bare = program(f"assert os.getpid() == 1; {ending}", launcher=launcher)
    outcome = program(f"crashguard.install(); {ending}", launcher=launcher)
    assert outcome.returncode == bare.returncode
    assert outcome.report["process"]["pid"] == 1
    assert outcome.report["signal"]["name"] == ("SIGSEGV" if ending == "crash()" else "SIGABRT")
    assert len(outcome.report["threads"]) == 1


@as_root
@pytest.mark.parametrize("limit", ["pass", "resource.setrlimit(resource.RLIMIT_NPROC, (0, 0))"])
def test_privileges_dropped_after_install(program, cli, limit):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        outcome = program(
            f"crashguard.install({folder!r}); os.setgid(65534); os.setuid(65534); {limit}; crash()"
        )
        assert outcome.returncode == -signal.SIGSEGV
        assert "app.py" in outcome.stderr
        cli("list", "--dir", folder)
        [report] = harness.reports_in(folder)
    frames = crashed_thread(report)["frames"]  # The new user may not be able to read the library.
    assert frames[0]["library"].endswith("libstates.so") and in_order(frames, "crash", "<module>")


def test_a_process_that_is_not_dumpable(program):
    assert_full_report(program("crashguard.install(); ctypes.CDLL(None).prctl(4, 0, 0, 0, 0); crash()"))


@pytest.mark.parametrize(
    "state",
    [
        "signal.signal(signal.SIGCHLD, signal.SIG_IGN)",
        "signal.signal(signal.SIGCHLD, lambda *_: os._exit(9))",
        "signal.setitimer(signal.ITIMER_REAL, 0.02)",
        "os.closerange(0, 3)",
        "r, w = os.pipe(); os.dup2(w, 2); os.close(r); signal.signal(signal.SIGPIPE, signal.SIG_DFL)",
        "os.environ.clear()",
        "sys.path.clear(); sys.modules.clear()",
        "os.umask(0o777) if os.geteuid() == 0 else None",
    ],
)
def test_the_programs_own_set_up_does_not_matter(program, state):
    assert_full_report(program(f"crashguard.install(); {state}; crash()"))


def test_a_signal_during_the_report_does_not_change_the_death(program):
    outcome = program("""
        crashguard.install()
        parent = os.getpid()
        if os.fork() == 0:
            while not os.path.exists("reports"):
                time.sleep(0.001)
            os.kill(parent, signal.SIGTERM)
            os._exit(0)
        crash()
    """)
    assert_full_report(outcome)


def test_a_trashed_python_heap(program):
    outcome = program("""
        crashguard.install()
        def trash(victims):
            start = id(victims[0]) & ~0xFFFFF
            ctypes.memset(start, 0xA5, 1 << 26)
        trash([object() for _ in range(100_000)])
    """)
    assert outcome.returncode == -signal.SIGSEGV
    assert crashed_thread(outcome.report)["frames"]


def test_a_timeout_too_short_for_the_reporter(program, cli):
    outcome = program("crashguard.install(report_timeout=0.02); crash()")
    assert outcome.returncode == -signal.SIGSEGV
    assert "app.py" in outcome.stderr


def test_a_source_file_that_never_answers(program):
    outcome = program("""
        os.mkfifo("pipe.py")
        crashguard.install()
        exec(compile("crash()", "pipe.py", "exec"))
    """)
    assert_full_report(outcome)


def test_a_wild_call(program):
    frames = crashed_thread(
        program("crashguard.install(); native.call_at(ctypes.c_void_p(0xdead0000))").report
    )["frames"]
    assert (frames[0]["address"], frames[0]["function"], frames[0]["library"]) == ("0xdead0000", None, None)
    assert frames[1]["function"] == "call_at"


def test_the_core_file_shows_the_original_fault(program, tmp_path):
    if Path("/proc/sys/kernel/core_pattern").read_text().strip() != "core" or not shutil.which("gdb"):
        pytest.skip("needs gdb, and core files in the working folder")
    program("resource.setrlimit(resource.RLIMIT_CORE, (-1, -1)); crashguard.install(); crash()")
    [core] = tmp_path.glob("core*")
    commands = ["-ex", "p $_siginfo._sifields._sigfault.si_addr", "-ex", "bt 1"]
    said = harness.run(["gdb", "-batch", "-nx", *commands, sys.executable, core], tmp_path).stdout
    assert "(void *) 0x28" in said and "#0  read_at" in said


def test_a_crash_loop_with_no_reporter_cannot_fill_the_disk(program, tmp_path):
    outcome = program("""
        sys.frozen = True
        crashguard.install(output="none")
        for _ in range(1020):
            if os.fork() == 0:
                crash()
            os.wait()
    """)
    assert len(list(outcome.folder.iterdir())) == 1000


@pytest.mark.not_for(platform.machine() != "x86_64", reason="it holds x86-64 code")
def test_generated_code_that_was_reached_by_a_tail_call(program):
    outcome = program("""
        import mmap
        crashguard.install()
        code = mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
        code.write(bytes.fromhex("55 31ed 55 8b4500"))  # push rbp; xor ebp, ebp; push rbp; mov eax, [rbp]
        native.call_through_jump(ctypes.byref(ctypes.c_char.from_buffer(code)))
    """)
    assert crashed_thread(outcome.report)["frames"][1]["function"] == "call_through_jump"


def test_an_overrun_has_damaged_the_loaders_list(program):
    outcome = program("""
        crashguard.install()
        read_at = native.read_at
        ctypes.memset(native._handle, 65, 64)
        crash()
    """)
    assert_full_report(outcome)
    assert "libraries" in [problem["step"] for problem in outcome.report["problems"]]
    frames = crashed_thread(outcome.report)["frames"]
    assert {frame["trust"] for frame in frames if frame["kind"] == "native"} == {"context", "cfi"}
    paths = [library["path"] for library in outcome.report["libraries"]]
    assert len(paths) == len(set(paths)) and any("_crashguard_native" in path for path in paths)


def test_under_valgrind(program):
    if not shutil.which("valgrind"):
        pytest.skip("needs valgrind")
    script = (
        "crashguard.install(report_timeout=60); print(crashguard.snapshot().exists(), flush=True); crash()"
    )
    outcome = program(script, launcher=("valgrind", "-q", "--tool=none", sys.executable), timeout=180)
    assert (outcome.returncode, outcome.stdout) == (-signal.SIGSEGV, "True\n")
    assert in_order(crashed_thread(outcome.reports[1])["frames"], "read_at", "crash")


def test_a_workers_record_that_is_finished_later_has_its_siblings_fingerprint(program, cli):
    outcome = program("""
        crashguard.install()
        for sys.frozen in (False, True):
            crashguard.install()
            if os.fork() == 0:
                ctypes.string_at(8)
            os.wait()
    """)
    assert sorted(path.suffix for path in outcome.folder.iterdir()) == [".json", ".raw"]
    cli("list")
    first, second = outcome.reports
    assert first["fingerprint"] == second["fingerprint"]
