"""Crash at random moments while other threads allocate, import, load libraries and fork.

    python benchmarks/soak.py [CRASHES] [FIRST_SEED]

It fails on a hang, a lost or doubled report, a report without the crashing line, or a changed exit status.
"""

import contextlib
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HANG_SECONDS = 30
VICTIM = """
import _ctypes, ctypes, importlib, os, random, signal, sys, threading, time
import crashguard

crashguard.install(sys.argv[1], output="none")
chance, libc = random.Random(int(sys.argv[2])), ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p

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


def one_crash(seed: int) -> str:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        command = [sys.executable, "-W", "ignore", "-c", VICTIM, folder, str(seed)]
        child = subprocess.Popen(command, stdout=output, cwd=folder, start_new_session=True)
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(HANG_SECONDS)
        status = child.returncode
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()
        output.seek(0)
        verdict = judge(status, output.read().decode(), list(Path(folder).iterdir()))
    if verdict != "whole":
        print(f"seed {seed}: {verdict}", flush=True)
    return verdict


def judge(status: int | None, wanted: str, files: list[Path]) -> str:
    if status is None:
        return "FAILED: a hang" if wanted else "FAILED: a hang before the crash"
    if not wanted or status != -signal.Signals[wanted]:
        return f"FAILED: status {status} for {wanted or 'no crash'}"
    if [file.suffix for file in files] != [".json"]:
        return f"FAILED: files {[file.suffix for file in files]}"
    report = json.loads(files[0].read_text())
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
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        verdicts = Counter(pool.map(one_crash, range(first, first + count)))
    for verdict, times in verdicts.most_common():
        print(f"{times:6} {verdict}")
    return any(verdict.startswith("FAILED") for verdict in verdicts)


if __name__ == "__main__":
    sys.exit(main())
