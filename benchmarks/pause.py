"""How long a report on a living program holds it up, beside py-spy. The tools take turns.

python benchmarks/pause.py [ROUNDS]

The program's main thread notes the longest gap between two turns of its loop.
"""

import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LOADS = {
    "small": "",
    "100 threads": "for _ in range(100): _thread.start_new_thread(time.sleep, (999,))",
    "1 GB": "heap = [b'x' * 10**7 for _ in range(100)]",
}
PROGRAM = """
import _thread, crashguard, select, signal, sys, time
crashguard.install(sys.argv[1], output="none")
crashguard.dump_on(signal.SIGUSR1)
{load}
while True:
    longest, last = 0, time.monotonic()
    while not select.select([0], [], [], 0)[0]:
        longest, last = max(longest, time.monotonic() - last), time.monotonic()
    print(longest, flush=True) if sys.stdin.readline() else sys.exit()
"""


def compare(name: str, rounds: int, folder: str) -> None:
    command = [sys.executable, "-c", PROGRAM.format(load=LOADS[name]), folder]
    with subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:

        def longest_gap() -> float:
            assert program.stdin and program.stdout
            program.stdin.write(b"\n")
            return float(program.stdout.readline())

        longest_gap()
        spy = [Path(sys.executable).with_name("py-spy"), "dump", "--native", "--pid", str(program.pid)]
        ours, theirs = [], []
        for _ in range(rounds):
            program.send_signal(signal.SIGUSR1)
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
