"""Other signal handlers in the same process."""

import json
import signal

import pytest
from harness import WAYS, crashed_thread, in_order

HANDLERS = ["exit_with_7", "reset_and_return", "reset_and_raise", "abort_instead", "chain"]


def assert_true_fault(outcome):
    assert outcome.report["signal"]["name"] == "SIGSEGV"
    assert outcome.report["signal"]["address"] == "0x28"
    frames = crashed_thread(outcome.report)["frames"]
    assert frames[0]["function"] == "read_at" and in_order(frames, "crash", "<module>")


@pytest.mark.parametrize(
    "steps",
    [
        "enable install",
        "install enable",
        "enable install disable",
        "install enable disable",
        "install enable uninstall install",
        "install" + " enable disable" * 40 + " enable",
    ],
    ids=lambda steps: steps[:40],
)
def test_with_faulthandler(program, steps):
    calls = [f"{'crashguard' if 'install' in step else 'faulthandler'}.{step}()" for step in steps.split()]
    outcome = program(f"import faulthandler; {'; '.join(calls)}; crash()")
    assert outcome.returncode == -signal.SIGSEGV
    assert_true_fault(outcome)
    assert outcome.stderr.count("Fatal Python error") == (0 if steps.endswith("disable") else 1)


@pytest.mark.parametrize("handler", HANDLERS)
@pytest.mark.parametrize("order", ["{handler}; {install}", "{install}; {handler}; crashguard.rearm()"])
def test_another_handler_runs_and_decides_the_ending(program, handler, order):
    own = f"native.set_handler(b'{handler}')"
    bare = program(f"{own}; crash()")
    outcome = program(order.format(handler=own, install="crashguard.install()") + "; crash()")
    assert (outcome.returncode, outcome.stdout) == (bare.returncode, bare.stdout)
    assert_true_fault(outcome)


@pytest.mark.parametrize("handler", ["chain", "abort_instead"])
def test_a_later_handler_that_passes_the_crash_on(program, handler):
    outcome = program(f"crashguard.install(); native.set_handler(b'{handler}'); crash()")
    assert outcome.returncode == -(signal.SIGSEGV if handler == "chain" else signal.SIGABRT)
    assert outcome.stdout == "handler ran\n"
    assert in_order(crashed_thread(outcome.report)["frames"], "read_at", "crash")


def test_status_names_the_owner_and_uninstall_leaves_it(program):
    outcome = program("""
        import json
        def owner():
            return os.path.basename(crashguard.status()["signals"]["SIGSEGV"])
        owners = [owner()]
        for step in (crashguard.install, lambda: native.set_handler(b"exit_with_7"), crashguard.uninstall):
            step()
            owners.append(owner())
        print(json.dumps(owners), flush=True)
        crash()
    """)
    assert json.loads(outcome.stdout.splitlines()[0]) == [
        "default",
        "crashguard",
        "libstates.so",
        "libstates.so",
    ]
    assert (outcome.returncode, outcome.reports) == (7, [])


def test_the_programs_python_handler_and_ignored_signals_work_as_before(program):
    outcome = program("""
        crashguard.install()
        assert signal.getsignal(signal.SIGABRT) == signal.SIG_DFL
        signal.signal(signal.SIGABRT, lambda *_: print("caught"))
        signal.signal(signal.SIGTRAP, signal.SIG_IGN)
        os.kill(os.getpid(), signal.SIGABRT)
        os.kill(os.getpid(), signal.SIGTRAP)
        time.sleep(0.01)
    """)
    assert (outcome.returncode, outcome.stdout, outcome.stderr, outcome.reports) == (0, "caught\n", "", [])


def test_a_fault_is_fatal_even_if_it_is_ignored(program):
    outcome = program("""
        signal.signal(signal.SIGSEGV, signal.SIG_IGN)
        crashguard.install()
        print(crashguard.status()["signals"]["SIGSEGV"], flush=True)
        crash()
    """)
    assert (outcome.returncode, outcome.stdout) == (-signal.SIGSEGV, "ignored\n")


@pytest.mark.parametrize("order", ["{ignore}; {install}", "{install}; {ignore}"])
@pytest.mark.parametrize("way", WAYS)
def test_an_ignored_signal_stays_ignored_across_exec(program, way, order):
    ignore = "[signal.signal(number, signal.SIG_IGN) for number in (5, 6, 11)]"
    outcome = program(
        f"""
        import subprocess
        {order.format(ignore=ignore, install="crashguard.install()")}
        line = "kill -TRAP $$; kill -ABRT $$; kill -SEGV $$; echo alive"
        subprocess.run(["sh", "-c", line])
        ctypes.CDLL(None).system(line.encode())
        os.waitpid(os.posix_spawn("/bin/sh", ["sh", "-c", line], os.environ), 0)
        os.execv("/bin/sh", ["sh", "-c", line])
        """,
        launcher=WAYS[way],
    )
    assert (outcome.returncode, outcome.stdout) == (0, "alive\n" * 4)


def test_a_signal_that_is_no_longer_ignored_is_reported_again(program):
    script = "crashguard.install(); signal.signal(11, signal.signal(11, signal.SIG_IGN)); crash()"
    assert_true_fault(program(script))


WASM_TRAPS = """
    import wasmtime
    store = wasmtime.Store()
    module = wasmtime.Module(store.engine, '''(module (memory 1)
        (func (export "load") (drop (i32.load (i32.const 1000000))))
        (func (export "stop") unreachable)
        (func (export "divide") (param i32) (drop (i32.div_s (i32.const 1) (local.get 0)))))''')
    exports = wasmtime.Instance(store, module, []).exports(store)
    def fault_on_purpose():
        for name, arguments in [("load", ()), ("stop", ()), ("divide", (0,))] * 200:
            try:
                exports[name](store, *arguments)
            except wasmtime.Trap:
                continue
            raise SystemExit("no trap")
"""

JAVA_NULL_CHECKS = """
    import jpype
    jpype.startJVM()
    def fault_on_purpose():
        for _ in range(2000):
            try:
                jpype.java.util.ArrayList(jpype.JObject(None, jpype.java.util.Collection))
            except jpype.java.lang.NullPointerException:
                continue
            raise SystemExit("no exception")
"""


@pytest.fixture(params=["wasmtime", "jpype"])
def runtime(request):
    module = pytest.importorskip(request.param)
    if request.param == "wasmtime":
        return WASM_TRAPS
    try:
        module.getDefaultJVMPath()
    except ValueError:
        pytest.skip("no JVM is installed")
    return JAVA_NULL_CHECKS


@pytest.mark.parametrize("before", ["crashguard.install()", "pass"])
def test_a_runtime_that_faults_on_purpose_keeps_working(program, runtime, before):
    outcome = program(f"""
    {before}
    {runtime}
    fault_on_purpose()
    crashguard.install()
    fault_on_purpose()
    crashguard.rearm()
    fault_on_purpose()
    """)
    assert (outcome.returncode, outcome.reports) == (0, []), outcome.stderr


@pytest.mark.parametrize("order", ["crashguard.install(){runtime}", "{runtime}\n    crashguard.install()"])
def test_a_real_crash_beside_such_a_runtime(program, runtime, order):
    ending = "\n    fault_on_purpose()\n    crash()"
    bare = program(runtime + ending)
    outcome = program("    " + order.format(runtime=runtime) + ending)
    assert outcome.returncode == bare.returncode
    assert ("hs_err_pid" in outcome.stdout) == ("hs_err_pid" in bare.stdout)
    assert in_order(crashed_thread(outcome.report)["frames"], "read_at", "crash")
