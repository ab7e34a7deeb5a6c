"""From a fault to its report, beside faulthandler, and pystack and gdb on a core file. The tools take turns.

    python benchmarks/crash_time.py [--newer-python PYTHON] [--rounds N] [SCENARIO ...]

A time runs from the faulting instruction until the process has ended and the tool has printed all threads.
The core file must go to the working folder, as it does where kernel.core_pattern is "core".
"""

import argparse
import contextlib
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

HEAP = "import numpy, scipy.linalg, scipy.sparse; heap = [numpy.ones(10**7 // 8) for _ in range({}00)]"
THREADS = (
    "import threading; threading.stack_size(1 << 18); never = threading.Event()\n"
    "for _ in range({}): threading.Thread(target=never.wait, daemon=True).start()"
)
REPORTS = {"small": "", "1GB": HEAP.format(1), "10GB": HEAP.format(10), "torch": "import torch"}
RECORDS = {
    "record-torch": "import torch",
    "record-500": THREADS.format(500),
    "record-5000": THREADS.format(5000),
}
WITHOUT_CORE = ("10GB",)
SCRIPT = """\
import ctypes, sys, time
native = ctypes.CDLL("./libfault.so")
{handler}
{load}
time.sleep(0.3)  # Until the threads of a BLAS have stopped spinning.
def step():
    native.fault(None)
step()
"""
INSTALL = "import crashguard; crashguard.install('reports')"
FAULTHANDLER = "import faulthandler; faulthandler.enable()"
RECORD_ONLY = "native.print_cpu_after_capture(); sys.frozen = True; " + INSTALL + "; sys.frozen = False"


def start(
    handler: str, load: str, python: str = sys.executable, core: bool = False
) -> "subprocess.Popen[bytes]":
    Path("app.py").write_text(SCRIPT.format(handler=handler, load=load))
    limit = partial(resource.setrlimit, resource.RLIMIT_CORE, (-1, -1) if core else (0, 0))
    return subprocess.Popen(
        [python, "app.py"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, preexec_fn=limit
    )


def in_process(handler: str, load: str, python: str = sys.executable) -> float:
    fault = float(start(handler, load, python).communicate()[0])
    return time.monotonic() - fault


def on_core(tool: list[str], load: str) -> float:
    fault = float(start("", load, core=True).communicate()[0])
    [core] = Path().glob("core*")
    subprocess.run([word.format(core=core) for word in tool], check=True, capture_output=True)
    seconds = time.monotonic() - fault
    core.unlink()
    return seconds


def tools(scenario: str, newer_python: str | None) -> dict[str, Callable[[], float]]:
    load = REPORTS[scenario]
    found = {
        "crashguard": partial(in_process, INSTALL, load),
        "faulthandler": partial(in_process, FAULTHANDLER, load),
    }
    if newer_python and not load:
        found["newer faulthandler"] = partial(in_process, FAULTHANDLER, load, newer_python)
    pystack = [sys.executable, "-m", "pystack", "core", "--native-all", "--locals", "{core}", sys.executable]
    gdb = ["gdb", "-batch", "-nx", "-ex", "thread apply all bt", sys.executable, "{core}"]
    if scenario not in WITHOUT_CORE:
        found["pystack"] = partial(on_core, pystack, load)
        if shutil.which("gdb"):
            found["gdb"] = partial(on_core, gdb, load)
    return found


def reporter_costs(load: str) -> tuple[float, int]:
    """The reporter's life in seconds, and its peak memory in KiB, by watching /proc."""
    child, seen, peak = start(INSTALL, load), [], 0
    while child.poll() is None:
        with contextlib.suppress(OSError, ValueError):
            _storer, reporter = children(*children(child.pid))
            if b"start.py" in Path(f"/proc/{reporter}/cmdline").read_bytes():
                peak = int(
                    Path(f"/proc/{reporter}/status").read_text().partition("VmHWM:")[2].partition("kB")[0]
                )
                seen.append(time.monotonic())
        time.sleep(0.001)
    return seen[-1] - seen[0], peak


def children(*pids: int) -> list[int]:
    return [
        int(word) for pid in pids for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    ]


def compare_reports(scenario: str, rounds: int, newer_python: str | None) -> None:
    contenders = tools(scenario, newer_python)
    columns = zip(*([measure() for measure in contenders.values()] for _ in range(rounds)), strict=True)
    times = dict(zip(contenders, columns, strict=True))
    for name, own in times.items():
        # Within a round, since the machine's speed drifts.
        ratios = [mine / peers for mine, peers in zip(own, times.get("pystack", ()), strict=False)]
        ratio = f"{statistics.median(ratios):6.2f}x pystack" if ratios else ""
        print(f"{scenario:12}{name:20}{statistics.median(own) * 1000:8.1f} ms {ratio}")
    lives, peaks = zip(*(reporter_costs(REPORTS[scenario]) for _ in range(3)), strict=True)
    life, peak = statistics.median(lives), max(peaks) * 1024
    print(f"{scenario:12}{'the reporter alone':20}{life * 1000:8.1f} ms {peak / 1e6:6.0f} MB", flush=True)


def time_record(scenario: str, rounds: int) -> None:
    one_thread = "import os; os.environ['OMP_NUM_THREADS'] = os.environ['OPENBLAS_NUM_THREADS'] = '1'\n"
    used = [
        float(start(one_thread + RECORD_ONLY, RECORDS[scenario]).communicate()[0].split()[1])
        for _ in range(rounds)
    ]
    print(f"{scenario:12}{'CPU':20}{statistics.median(used) * 1000:8.1f} ms", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=", ".join([*REPORTS, *RECORDS]))
    parser.add_argument("--newer-python", help="Python 3.14 or later, whose faulthandler prints a C stack")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    source = Path(__file__).with_name("fault.c").resolve()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        subprocess.run(["cc", "-O2", "-g", "-shared", "-fPIC", source, "-o", "libfault.so"], check=True)
        for scenario in options.scenarios or [*REPORTS, *RECORDS]:
            if scenario in RECORDS:
                time_record(scenario, options.rounds)
            else:
                compare_reports(scenario, options.rounds, options.newer_python)


if __name__ == "__main__":
    main()
