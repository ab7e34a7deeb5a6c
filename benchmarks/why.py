"""How many runs `crashguard why` needs for a failure that comes every time, and how often luck fools it.

python benchmarks/why.py [SERIES]

It fails if a cause is wrong, or if the median is over 15 runs. The programs count their own runs.
The second part gives the rules for a cure SERIES series of dice for each rate of failure (default: 2,000).
"""

import contextlib
import io
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from crashguard.experiments.change import Change
from crashguard.experiments.lab import Lab, Vanished
from crashguard.experiments.runner import Run
from crashguard.report.blank import blank_report

MOST_RUNS = 15
SOURCE = Path(__file__).resolve().parent.parent / "tests" / "experiments" / "flawed.c"
PRELUDE = """\
import ctypes, gc, multiprocessing, threading
from concurrent.futures import ThreadPoolExecutor
native = ctypes.CDLL("./flawed.so")
if __name__ == "__main__":
    open("runs", "a").write("x")
"""
VARIABLES = {"OMP_DYNAMIC": "1", "MKL_DYNAMIC": "1", "KMP_BLOCKTIME": "1", "APP_MODE": "fast"}
# By name: the finding that is right, and the program.
PROGRAMS = {
    "an overrun": ("heap-overflow", "native.overrun(b'')"),
    "a race": ("concurrent-use", "list(ThreadPoolExecutor(4).map(lambda _: native.tokenize(), range(40)))"),
    "a library's pool": ("environment-setting", "native.run_pool()"),
    "a forked worker": (
        "after-fork",
        "def work(): native.use_session()\n"
        "if __name__ == '__main__': work(); multiprocessing.get_context('fork').Process(target=work).start()",
    ),
    "a deep recursion": ("stack-overflow", "native.nest(3000)"),
    "an endless recursion": ("stack-overflow", "native.nest(-1)"),
    "a collected object": (
        "use-after-free",
        "class Device:\n def __del__(self): native.close_device()\n"
        "it = Device(); it.itself = it; del it; gc.collect(); native.use_device()",
    ),
    "a crash at shutdown": ("during-shutdown", "native.register_teardown()"),
    "an import order": ("import-order", "import closer, user"),
    "a variable for native code": ("environment-setting", "native.crash_if_set(b'OMP_DYNAMIC')"),
    "any other variable": ("environment-setting", "native.crash_if_set(b'APP_MODE')"),
}


def lay_out(folder: Path) -> None:
    include = f"-I{sysconfig.get_path('include')}"
    flags = ["-O1", "-g", "-fno-builtin", "-fPIC", "-shared", "-pthread", include]
    subprocess.run(["cc", *flags, "-o", folder / "flawed.so", SOURCE], check=True)
    for name, call in (("closer", "close_device"), ("user", "use_device")):
        shutil.copy(folder / "flawed.so", folder / f"lib{name}.so")
        text = f"import ctypes\nctypes.CDLL('./lib{name}.so')\nctypes.CDLL('./flawed.so').{call}()"
        (folder / f"{name}.py").write_text(text)


def count_runs(name: str, folder: Path) -> int:
    wanted, program = PROGRAMS[name]
    (folder / "app.py").write_text(PRELUDE + program)
    (folder / "runs").write_text("")
    command = [sys.executable, "-m", "crashguard", "why", "--format", "json", "--dir", "reports", "app.py"]
    done = subprocess.run(command, cwd=folder, env=os.environ | VARIABLES, input=b"", capture_output=True)
    found, runs = json.loads(done.stdout)["findings"][0]["id"], (folder / "runs").stat().st_size
    print(f"{name:28} {runs:3} runs  {found}", flush=True)
    if found != wanted:
        sys.exit(f"the cause should be {wanted}")
    return runs


class Dice:
    """Stands in for a program that no change affects."""

    budget, report = 300, blank_report("crash")

    def __init__(self, seed: int, rate: float) -> None:
        self._chance, self._rate = random.Random(seed), rate

    def run(self, *ignored: object) -> Run:
        fails = self._chance.random() < self._rate
        return Run(-11 if fails else 0, 1, self.report if fails else None, "", [], 1)


def is_fooled(seed: int, rate: float) -> bool:
    lab = Lab(Dice(seed, rate), tries_versions=False)
    while not lab.run_as_it_is().report:
        pass
    lab.observe()
    with contextlib.suppress(Vanished), contextlib.redirect_stderr(io.StringIO()):
        return any(lab.makes_it_go(Change(str(number))) for number in range(12))
    return False


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        lay_out(Path(work))
        median = statistics.median(count_runs(name, Path(work)) for name in PROGRAMS)
    print(f"median: {median:g} runs\n")
    series = int(sys.argv[1]) if sys.argv[1:] else 2_000
    for rate in (0.1, 0.3, 0.5, 0.7, 0.9):
        fooled = sum(is_fooled(seed, rate) for seed in range(series))
        print(f"failing in {rate:.0%} of runs, 12 idle changes: {fooled} false cures in {series:,} series")
    sys.exit(median > MOST_RUNS)
