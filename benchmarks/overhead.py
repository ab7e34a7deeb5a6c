"""What each way in costs a program that does not crash.

    python benchmarks/overhead.py

Run it with the Python of an environment that has crashguard from a wheel. Start-up and threads are timed;
the other work is counted in instructions by valgrind, since 1% is below the noise of a clock.
"""

import os
import re
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

PYTHON = sys.executable
WRAPPER = [str(Path(PYTHON).with_name("crashguard")), "run"]
INSTALL = "import crashguard; crashguard.install()\n"
WAYS = {  # The command, its variables, and the script's first line.
    "bare": ([PYTHON], {}, ""),
    "install()": ([PYTHON], {}, INSTALL),
    "CRASHGUARD=1": ([PYTHON], {"CRASHGUARD": "1"}, ""),
    "-X crashguard": ([PYTHON, "-X", "crashguard"], {}, ""),
    "run": (WRAPPER, {}, ""),
    "run --hang": ([*WRAPPER, "--hang", "60"], {}, ""),
    "run --watch": ([*WRAPPER, "--watch"], {}, ""),
}
COUNTED = {  # What is set up, and the work.
    "compute loop": (
        "def spin():\n total = 0\n for n in range(1_000_000): total = (total + n * n) % 251",
        "spin()",
    ),
    "ctypes calls": ("import ctypes\ncall = ctypes.CDLL(None).abs", "for n in range(200_000): call(n)"),
    "imports": ("", "import asyncio, csv, ctypes, decimal, json, sqlite3, unittest, xml.etree.ElementTree"),
}
THREADS = """
import os, threading, time
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # Waking another CPU is most of the noise.
start = time.process_time()
for _ in range(2_000):
    thread = threading.Thread(target=int)
    thread.start()
    thread.join()
print(time.process_time() - start)
"""
START_ROUNDS, THREAD_ROUNDS = 100, 30


def run(way: str, script: str, folder: Path, tool: tuple[str, ...] = ()) -> subprocess.CompletedProcess[str]:
    command, variables, first_line = WAYS[way]
    (folder / "app.py").write_text(first_line + script)
    # The tool counts the program, not its launcher.
    command = [*command, "--", *tool, PYTHON] if tool and command[:2] == WRAPPER else [*tool, *command]
    environment = os.environ | variables | {"PYTHONHASHSEED": "0", "CRASHGUARD_DIR": str(folder)}
    return subprocess.run(
        [*command, "app.py"], cwd=folder, env=environment, capture_output=True, text=True, check=True
    )


def instructions(way: str, script: str, folder: Path) -> int:
    tool = ("valgrind", "--tool=cachegrind", "--cache-sim=no", f"--cachegrind-out-file={os.devnull}")
    # The interpreter's exit is left out, as it frees what the work made.
    [count] = re.findall(
        r"I +refs: +([\d,]+)", run(way, f"{script}\nimport os; os._exit(0)", folder, tool).stderr
    )
    return int(count.replace(",", ""))


def start_seconds(way: str, folder: Path) -> float:
    start = time.perf_counter()
    run(way, "", folder)
    return time.perf_counter() - start


def in_turns(measure, rounds: int) -> dict[str, float]:
    """The median of each way's ratio to the bare run of the same round."""
    turns = [{way: measure(way) for way in WAYS} for _ in range(rounds)]
    return {way: statistics.median(turn[way] / turn["bare"] for turn in turns) for way in WAYS}


def idle_start_up_file() -> float:
    """The least seconds that `site` spends on crashguard.pth in a fresh process while crashguard is off."""
    script = (
        "import site, time; start = time.perf_counter(); "
        f"site.addpackage({sysconfig.get_path('purelib')!r}, 'crashguard.pth', set()); "
        "print(time.perf_counter() - start)"
    )
    return min(float(subprocess.check_output([PYTHON, "-S", "-c", script])) for _ in range(100))


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        columns = {"start-up": in_turns(lambda way: start_seconds(way, folder), START_ROUNDS)}
        for title, (setup, work) in COUNTED.items():
            counts = {
                way: instructions(way, f"{setup}\n{work}", folder) - instructions(way, setup, folder)
                for way in WAYS
            }
            columns[title] = {way: count / counts["bare"] for way, count in counts.items()}
        columns["starting threads"] = in_turns(
            lambda way: float(run(way, THREADS, folder).stdout), THREAD_ROUNDS
        )
        bare = statistics.median(start_seconds("bare", folder) for _ in range(START_ROUNDS))
    print(f"Python {sys.version.split()[0]}; a bare start takes {bare * 1000:.1f} ms. Ratios to bare:\n")
    print(f"| way in | {' | '.join(columns)} |\n|---{'|--:' * len(columns)}|")
    for way in list(WAYS)[1:]:
        print(f"| `{way}` | {' | '.join(f'{column[way]:.3f}' for column in columns.values())} |")
    print(f"\nSwitched off, each pass over crashguard.pth takes {idle_start_up_file() * 1000:.2f} ms.")


if __name__ == "__main__":
    main()
