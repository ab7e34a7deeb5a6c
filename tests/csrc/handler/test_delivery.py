"""Our entry function is reached with other flags, masks or arguments than we set."""

import signal
from pathlib import Path

import harness
import pytest
from harness import WAYS, crashed_thread, in_order

RESTORERS = ["by_signal", "by_sysv_signal", "by_sigset", "with_other_flags", "from_another_signal"]
CHAINERS = ["number_alone", "null_pointers", "wild_pointers", "copies", "unfilled_arguments"]


@pytest.fixture(scope="module")
def meddlers(tmp_path_factory):
    output = tmp_path_factory.mktemp("meddlers") / "libmeddlers.so"
    return str(harness.compile_library(Path(__file__).with_name("meddlers.c"), output))


@pytest.fixture
def meddled(program, meddlers):
    def run(how, ending, before="", **options):
        setup = f"other = ctypes.CDLL({meddlers!r}); libc = ctypes.CDLL(None); crashguard.install(); {before}"
        return program(f"{setup}\nother.meddle({how.encode()!r}); other.litter_stack()\n{ending}", **options)

    return run


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("how", RESTORERS + CHAINERS)
def test_a_fault(meddled, how, way):
    outcome = meddled(how, "crash()", launcher=WAYS[way])
    assert outcome.returncode == -signal.SIGSEGV
    report = outcome.report
    assert (report["signal"]["name"], report["signal"]["address"]) == ("SIGSEGV", "0x28")
    assert report["findings"][0]["id"] == "null-dereference"
    assert crashed_thread(report)["frames"][0]["function"] == "read_at"


@pytest.mark.parametrize("how", RESTORERS + CHAINERS)
def test_an_abort_keeps_its_message(meddled, how):
    outcome = meddled(how, "libc.__assert_fail(b'held', b'file.c', 1, b'function')")
    assert outcome.returncode == -signal.SIGABRT
    assert "held" in outcome.report["message"]
    assert in_order(crashed_thread(outcome.report)["frames"], "abort", "<module>")


@pytest.mark.parametrize("name", ["SIGSEGV", "SIGFPE", "SIGBUS", "SIGILL"])
@pytest.mark.parametrize("how", ["by_signal", "unfilled_arguments"])
def test_a_signal_that_was_sent_is_not_called_a_fault(meddled, how, name):
    outcome = meddled(how, f"os.kill(os.getpid(), signal.{name})")
    assert outcome.returncode == -signal.Signals[name]
    assert outcome.report["signal"] == {"name": name, "code": None, "address": None}
    assert outcome.report["findings"] == []


@pytest.mark.parametrize("how", ["by_signal", "by_sysv_signal", "number_alone"])
def test_the_handler_behind_ours_still_runs(meddled, how):
    outcome = meddled(how, "crash()", before="import faulthandler; faulthandler.enable()")
    assert outcome.returncode == -signal.SIGSEGV
    assert outcome.stderr.count("Fatal Python error") == 1
    assert outcome.report["signal"]["address"] == "0x28"


@pytest.mark.parametrize("how", ["by_signal", "null_pointers"])
def test_signals_that_ask_for_a_snapshot(meddled, how):
    ending = "signal.raise_signal(10); print('on', flush=True); signal.raise_signal(15)"
    outcome = meddled(how, ending, before="crashguard.dump_on(10); crashguard.dump_on(15)")
    assert (outcome.returncode, outcome.stdout) == (-signal.SIGTERM, "on\n")
    harness.wait_for(lambda: len(outcome.reports) >= 1)
    assert outcome.reports[-1]["signal"]["name"] in ("SIGTERM", "SIGUSR1")


def test_a_signal_during_the_report_does_not_change_the_death(meddled):
    killer = "while not os.path.exists('reports'): time.sleep(0.001)"
    ending = f"if os.fork() == 0:\n {killer}\n os.kill(os.getppid(), 15)\n os._exit(0)\ncrash()"
    assert meddled("by_signal", ending).returncode == -signal.SIGSEGV


def test_the_next_import_mends_the_flags_so_that_an_overflow_is_reported(meddled):
    outcome = meddled("by_signal", "ctypes.CDLL(None); native.recurse(0)")
    assert outcome.returncode == -signal.SIGSEGV
    assert outcome.report["findings"][0]["id"] == "stack-overflow"


def test_a_call_from_outside_any_handler_ends_the_process(meddled):
    assert meddled("no_meddling", "other.call_handler_directly()").returncode == -signal.SIGSEGV
