"""A fault or a stall in one capture step loses that step alone."""

import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import ROOT, crashed_thread, functions

import crashguard

STEPS = re.findall(r'cg_step\("(.+?)"', (ROOT / "csrc/capture/capture.c").read_text())

SCRIPT = """
    crashguard.install(report_timeout=float(sys.argv[1]))
    crashguard.annotate("job", "7")
    def bystander():
        ready.set()
        time.sleep(60)
    ready = threading.Event()
    threading.Thread(target=bystander, daemon=True).start()
    ready.wait()
    os.close(2)  # So that only glibc has the message.
    ctypes.CDLL(None).__assert_fail(b"held", b"file.c", 1, b"function")
"""


def others(report):
    return [frame for thread in report["threads"] if not thread["crashed"] for frame in thread["frames"]]


# What each step alone brings. The remaining steps show only in a C++ crash or a damaged process.
DATA = {
    "registers": lambda report: crashed_thread(report)["registers"],
    "native frames": lambda report: any(f["kind"] == "native" for f in crashed_thread(report)["frames"]),
    "libraries": lambda report: report["libraries"],
    "memory map": lambda report: report["memory_map"],
    "Python frames": lambda report: "<module>" in functions(crashed_thread(report)["frames"]),
    "process": lambda report: report["process"]["command"],
    "notes": lambda report: report["annotations"],
    "other threads": lambda report: any(frame["kind"] == "native" for frame in others(report)),
    "other threads' Python frames": lambda report: "bystander" in functions(others(report)),
    "messages": lambda report: report["message"],
}


@pytest.fixture(scope="module")
def injectable(tmp_path_factory):
    """A folder with a build of the package that has the injection points."""
    folder = tmp_path_factory.mktemp("injectable")
    shutil.copytree(ROOT / "crashguard", folder / "crashguard", ignore=shutil.ignore_patterns("*.so"))
    command = [
        sys.executable,
        "setup.py",
        "-q",
        "build_ext",
        "-D",
        "CG_FAULT_INJECTION",
        "-b",
        folder,
        "-t",
        folder / "temp",
    ]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    return folder


@pytest.mark.xdist_group("injection")
@pytest.mark.parametrize("trouble", ["FAULT", "STALL"])
@pytest.mark.parametrize("step", STEPS)
def test_trouble_in_a_step(program, injectable, step, trouble):
    # A stalled step takes a quarter of the timeout.
    outcome = program(SCRIPT, 5, env={"PYTHONPATH": injectable, f"INJECT_{trouble}": step})
    report = outcome.report
    assert outcome.returncode == -signal.SIGABRT
    reason = "it met damaged memory" if trouble == "FAULT" else "it ran out of time"
    assert {"step": step, "reason": reason} in report["problems"]
    assert [name for name, brought in DATA.items() if not brought(report)] == ([step] if step in DATA else [])
    is_needed = step not in ("record file", "stopping threads", "notes")
    assert ("lost" in report) == is_needed
    found = [(finding["id"], finding["confidence"]) for finding in report["findings"]]
    assert found in ([[], [("assertion-failed", "low")]] if is_needed else [[("assertion-failed", "high")]])


def test_the_released_build_has_no_injection_points():
    [module] = Path(crashguard.__file__).parent.glob(
        f"_crashguard_native.*-{sys.version_info[0]}{sys.version_info[1]}{sys.abiflags}-*.so"
    )
    assert b"INJECT_" not in module.read_bytes()
