"""Handlers without SA_SIGINFO: those that cure a fault get no report, and those that give up get one."""

from pathlib import Path

import harness
import pytest
from harness import WAYS, crashed_thread

SEEN_ENDINGS = ["exit", "immediate_exit", "raise", "sigkill", "abort", "returning", "growing_tired"]


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("plain"), Path(__file__).with_name("plain_handlers.c")
    return {
        recovers: str(
            harness.compile_library(source, folder / f"lib{recovers}.so", *["-DRECOVERS"] * recovers)
        )
        for recovers in (False, True)
    }


def assert_true_fault(outcome):
    assert outcome.report["signal"]["address"] == "0x28"
    assert crashed_thread(outcome.report)["frames"][0]["function"] == "read_at"


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("ending", ["sys.exit(3)", "os._exit(3)", "crash()"])
@pytest.mark.parametrize("cure", [1, 2], ids=["siglongjmp", "mprotect"])
def test_a_handler_that_recovers(program, libraries, cure, ending, way):
    script = f"""
        runtime = ctypes.CDLL({libraries[True]!r})
        runtime.start_curing()
        crashguard.install()
        for _ in range(100):
            runtime.fault_on_purpose({cure})
        {ending}
    """
    outcome = program(script, launcher=WAYS[way])
    if ending == "crash()":
        assert outcome.returncode == 11
        assert_true_fault(outcome)
    else:
        assert (outcome.returncode, outcome.stderr, outcome.reports) == (3, "", [])


@pytest.mark.parametrize(
    ("recovers", "ending"),
    [(True, ending) for ending in SEEN_ENDINGS]
    + [(False, ending) for ending in (*SEEN_ENDINGS, "system_call", "second_fault")],
)
def test_a_handler_that_gives_up(program, libraries, recovers, ending):
    own = f"ctypes.CDLL({libraries[recovers]!r}).end_by({ending.encode()!r})"
    bare = program(f"{own}; crash()")
    outcome = program(f"{own}; crashguard.install(); crash()")
    assert outcome.returncode == bare.returncode
    assert_true_fault(outcome)
