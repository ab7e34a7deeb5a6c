"""How long a report on a living program holds it up, beside py-spy. The tools take turns.

python benchmarks/pause.py [ROUNDS]

The program's main thread notes the longest gap between two turns of its loop.
"""

import contextlib
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

LOADS = {
    "small": "",
    "100 threads": "for _ in range(100): _thread.start_new_thread(time.sleep, (999,))",
    "1 GB": "heap = [b'x' * 10**7 for _ in range(100)]",
}
INSTALL = "import crashguard; crashguard.install({!r}, output='none'); crashguard.dump_on(signal.SIGUSR1)\n"
PROGRAM = """
import _thread, select, signal, sys, time
{load}
while True:
    longest, last = 0, time.monotonic()
    while not select.select([0], [], [], 0)[0]:
        now = time.monotonic()
        longest, last = max(longest, now - last), now
    print(longest, flush=True) if sys.stdin.readline() else sys.exit()
"""


@contextlib.contextmanager
def paced(load: str) -> Iterator[tuple[int, Callable[[], float]]]:
    """The program's pid, and a call that gives its longest gap since the last such call."""
    command = [sys.executable, "-c", PROGRAM.format(load=load)]
    with subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:

        def longest_gap() -> float:
            assert program.stdin and program.stdout
            program.stdin.write(b"\n")
            return float(program.stdout.readline())

        longest_gap()
        yield program.pid, longest_gap


def compare(name: str, rounds: int, folder: str) -> None:
    with paced(INSTALL.format(folder) + LOADS[name]) as (pid, longest_gap):
        spy = [Path(sys.executable).with_name("py-spy"), "dump", "--native", "--pid", str(pid)]
        ours, theirs = [], []
        for _ in range(rounds):
            os.kill(pid, signal.SIGUSR1)
            time.sleep(1)
            ours.append(longest_gap())
            subprocess.run(spy, check=True, capture_output=True)
            theirs.append(longest_gap())
    own, peer = statistics.median(ours), statistics.median(theirs)
    print(f"{name:12} crashguard {own * 1000:6.1f} ms   py-spy {peer * 1000:6.1f} ms   {own / peer:.2f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as reports:
        for load in LOADS:
            compare(load, int(sys.argv[1]) if sys.argv[1:] else 7, reports)
