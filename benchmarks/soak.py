"""Crash at random moments while other threads allocate, import, load libraries and fork.

    python benchmarks/soak.py [CRASHES] [FIRST_SEED]

Most victims also have a neighbour: a library that has restored or wrapped our handlers in one of ten ways,
snapshots that are being taken while threads poll, or 32 workers that crash together.

It fails on a hang, a lost or doubled report, a report without the crashing line, a call that failed with
EINTR, or a changed exit status.
"""

import contextlib
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

HANG_SECONDS = 60
WORKERS = 32
TESTS = Path(__file__).resolve().parent.parent / "tests"
MEDDLERS = (
    *("by_signal", "by_sysv_signal", "by_sigset", "with_other_flags", "from_another_signal"),
    *("number_alone", "null_pointers", "wild_pointers", "copies", "unfilled_arguments"),
)
NEIGHBOURS = (*MEDDLERS * 6, *["snapshots"] * 15, *["none"] * 24, "storm")
VICTIM = """
import _ctypes, ctypes, importlib, os, random, signal, sys, threading, time
import crashguard

crashguard.install(sys.argv[1], output="none")
chance, libc = random.Random(int(sys.argv[2])), ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
neighbour, native = sys.argv[3], ctypes.CDLL(sys.argv[4])
native.meddle(neighbour.encode())

if neighbour == "storm":
    gate, opener = os.pipe()
    for _ in range(int(sys.argv[5]) - 1):
        if os.fork() == 0:
            os.read(gate, 1)
            def strike():
                ctypes.string_at(8)
            strike()
    os.write(opener, bytes(int(sys.argv[5])))
    if {os.wait()[1] for _ in range(int(sys.argv[5]) - 1)} != {signal.SIGSEGV}:
        os._exit(3)

if neighbour == "snapshots":
    counts = []
    pollers = [threading.Thread(target=lambda: counts.append(native.count_interruptions(500))) for _ in "ab"]
    [poller.start() for poller in pollers]
    crashguard.dump_on(signal.SIGUSR1)

def allocate():
    libc.free(ctypes.c_void_p(libc.malloc(random.randrange(1, 300_000))))
    [bytes(random.randrange(2000)) for _ in range(20)]

def import_again():
    name = random.choice(["_json", "_bz2", "_sqlite3", "_csv", "colorsys", "_ssl"])
    sys.modules.pop(name, None)
    importlib.import_module(name)

def load():
    _ctypes.dlclose(_ctypes.dlopen(random.choice(["libresolv.so.2", "libstdc++.so.6", "libanl.so.1"])))

def fork():
    if (pid := os.fork()) == 0:
        os._exit(0)
    os.waitpid(pid, 0)

def start_thread():
    (thread := threading.Thread(target=allocate)).start()
    thread.join()

def keep_at(work):
    while True:
        work()

def strike():
    if neighbour == "snapshots":
        crashguard.snapshot()
        signal.raise_signal(signal.SIGUSR1)
        ctypes.c_int.in_dll(native, "is_closed").value = 1
        [poller.join() for poller in pollers]
        if any(counts):
            os._exit(4)
    time.sleep(chance.uniform(0, 0.08))
    name, call = chance.choice([
        ("SIGSEGV", lambda: ctypes.string_at(8)),
        ("SIGSEGV", lambda: libc.strlen(8)),
        ("SIGSEGV", lambda: ctypes.CFUNCTYPE(None)(16)()),
        ("SIGABRT", libc.abort),
        ("SIGBUS", lambda: signal.raise_signal(signal.SIGBUS)),
    ])
    os.write(1, name.encode())
    call()

for work in (allocate, allocate, import_again, load, fork, start_thread):
    threading.Thread(target=keep_at, args=(work,), daemon=True).start()
threading.Thread(target=strike).start() if chance.random() < 0.5 else strike()
"""


def one_crash(library: str, seed: int) -> str:
    neighbour = NEIGHBOURS[seed % len(NEIGHBOURS)]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        command = [sys.executable, "-W", "ignore", "-c", VICTIM, folder, str(seed)]
        command += [neighbour, library, str(WORKERS)]
        child = subprocess.Popen(command, stdout=output, cwd=folder, start_new_session=True)
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(HANG_SECONDS)
        status = child.returncode
        wanted = {"storm": WORKERS, "snapshots": 3}.get(neighbour, 1)
        for _ in range(100):  # A snapshot that nobody waited for may outlast the crash.
            if [file.suffix for file in Path(folder).iterdir()] != [".json"] * wanted:
                time.sleep(0.1)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()
        output.seek(0)
        verdict = judge(status, output.read().decode(), list(Path(folder).iterdir()), wanted)
    if verdict != "whole":
        print(f"seed {seed}, {neighbour}: {verdict}", flush=True)
    return verdict


def judge(status: int | None, wanted: str, files: list[Path], count: int) -> str:
    if status is None:
        return "FAILED: a hang" if wanted else "FAILED: a hang before the crash"
    if not wanted or status != -signal.Signals[wanted]:
        return f"FAILED: status {status} for {wanted or 'no crash'}"
    if [file.suffix for file in files] != [".json"] * count:
        return f"FAILED: files {dict(Counter(file.suffix for file in files))}"
    *earlier, report = sorted((json.loads(file.read_text()) for file in files), key=lambda each: each["time"])
    if len({each["fingerprint"] for each in earlier if each["kind"] == "crash"}) > 1:
        return "FAILED: two fingerprints for one bug"
    crashed = [
        frame.get("function")
        for thread in report["threads"]
        if thread["crashed"]
        for frame in thread["frames"]
    ]
    if "strike" not in crashed or report["signal"]["name"] != wanted:
        return "FAILED: a wrong report"
    return "; ".join(f"{each['step']}: {each['reason']}" for each in report["problems"]) or "whole"


def main() -> int:
    count, first = (int(sys.argv[n]) if sys.argv[n:] else default for n, default in ((1, 2000), (2, 0)))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        library, sources = (
            f"{folder}/libneighbours.so",
            (TESTS / "csrc/handler/meddlers.c", TESTS / "fixtures/faults.c"),
        )
        subprocess.run(
            ["cc", "-O2", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library, *sources], check=True
        )
        verdicts = Counter(pool.map(partial(one_crash, library), range(first, first + count)))
    for verdict, times in verdicts.most_common():
        print(f"{times:6} {verdict}")
    return any(verdict.startswith("FAILED") for verdict in verdicts)


if __name__ == "__main__":
    sys.exit(main())
