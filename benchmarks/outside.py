"""`attach` and `core`, beside pystack and py-spy. The tools take turns.

    python benchmarks/outside.py [ROUNDS]

The core file must go to the working folder, as it does where kernel.core_pattern is "core".
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from pause import LOADS, paced

BIN = Path(sys.executable).parent
STUCK = "import _thread, time\n{load}\nprint(flush=True)\ntime.sleep(999)"
STUCK_LOADS = LOADS | {"PyTorch": "import torch"}
HEAPS = {"10 MB": 1, "1 GB": 200}
CRASH = "import ctypes; heap = [b'x' * 5_000_000 for _ in range({})]; ctypes.string_at(0)"


def cost(*command: object) -> tuple[float, float]:
    """Seconds, and the peak memory in MB."""
    start = time.monotonic()
    child = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, child.returncode, usage = os.wait4(child.pid, 0)
    assert child.returncode == 0, command
    return time.monotonic() - start, usage.ru_maxrss * 1024 / 1e6


def compare(name: str, peer: str, rounds: int, *tools: Callable[[], tuple[float, float]]) -> None:
    ours, theirs = zip(*([tool() for tool in tools] for _ in range(rounds)), strict=True)
    ratio = statistics.median(own[0] / other[0] for own, other in zip(ours, theirs, strict=True))
    print(f"{name:24} crashguard {summary(ours)}   {peer:7} {summary(theirs)}   {ratio:.2f}x", flush=True)


def summary(runs: Iterable[tuple[float, float]]) -> str:
    times, peaks = zip(*runs, strict=True)
    return f"{statistics.median(times) * 1000:7.1f} ms {max(peaks):4.0f} MB"


def time_attach(name: str, rounds: int) -> None:
    command = [sys.executable, "-c", STUCK.format(load=STUCK_LOADS[name])]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as program:
        assert program.stdout and program.stdout.readline()
        time.sleep(0.5)  # Until the threads of a BLAS have stopped spinning.
        ours = partial(cost, BIN / "crashguard", "attach", program.pid, "--all")
        theirs = partial(cost, BIN / "pystack", "remote", "--native-all", program.pid)
        try:
            compare(f"attach, {name}", "pystack", rounds, ours, theirs)
        finally:
            program.kill()


def time_pause(name: str, rounds: int) -> None:
    with paced(LOADS[name]) as (pid, longest_gap):

        def pause(*command: object) -> tuple[float, float]:
            longest_gap()
            _, memory = cost(*command)
            return longest_gap(), memory

        ours = partial(pause, BIN / "crashguard", "attach", pid, "--all")
        theirs = partial(pause, BIN / "py-spy", "dump", "--native", "--pid", pid)
        compare(f"pause, {name}", "py-spy", rounds, ours, theirs)


def time_core(name: str, rounds: int) -> None:
    subprocess.run(["prlimit", "--core=unlimited", sys.executable, "-c", CRASH.format(HEAPS[name])])
    [core] = Path().glob("core*")
    ours = partial(cost, BIN / "crashguard", "core", core, "--all")
    theirs = partial(cost, BIN / "pystack", "core", "--native-all", core, sys.executable)
    compare(f"core, {core.stat().st_size / 1e6:,.0f} MB", "pystack", rounds, ours, theirs)
    core.unlink()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["CRASHGUARD_DIR"] = "reports"
        for measure, names in ((time_attach, STUCK_LOADS), (time_pause, LOADS), (time_core, HEAPS)):
            for name in names:
                measure(name, int(sys.argv[1]) if sys.argv[1:] else 9)
