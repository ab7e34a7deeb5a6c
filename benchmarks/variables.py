"""From a fault in a large C++ library to its variables, beside gdb's `bt full` on the core file.

    python benchmarks/variables.py [--units N] [--rounds N] [--compiler CXX] [--keep DIR] [--before PYTHON]

The library is generated: N units full of the standard library's templates, built with -O2 -g. The fault is
eight units deep. gdb's time is for reading the core alone; crashguard's runs from the fault to the end of
the process. The core file must go to the working folder, as it does where kernel.core_pattern is "core".
"""

import argparse
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from pathlib import Path

DEPTH = 8
UNIT = """\
#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <regex>
#include <sstream>
#include <unordered_map>
#include <vector>
extern "C" long {callee}(long *total, int depth);
namespace unit{number} {{
struct Record {{ std::string name; std::vector<double> weights; std::map<int, std::string> tags; }};
bool matches(const std::string &text) {{ return std::regex_search(text, std::regex("a+{number}")); }}
}}
extern "C" long step{number}(long *total, int depth) {{
    std::unordered_map<std::string, std::shared_ptr<unit{number}::Record>> records;
    std::vector<long> sizes(depth + 3, {number});
    std::ostringstream label;
    label << "unit " << depth;
    records[label.str()] = std::make_shared<unit{number}::Record>();
    std::sort(sizes.begin(), sizes.end());
    long result = {callee}(total, depth + 1);
    return result + sizes[0] + records.size();
}}
"""
LAST = """\
#include <stdio.h>
#include <time.h>
extern "C" long last(long *total, int depth) {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    dprintf(1, "%ld.%09ld\\n", now.tv_sec, now.tv_nsec);
    return *total += depth;
}
"""
SCRIPT = "import ctypes\n{handler}\nctypes.CDLL('./{library}').step0(None, 0)\n"
INSTALL = "import crashguard; crashguard.install('reports')"


def build(units: int, compiler: str) -> None:
    chain = [index * units // DEPTH for index in range(DEPTH)]
    callees = {number: f"step{following}" for number, following in pairwise(chain)}
    for number in range(units):
        Path(f"unit{number}.cc").write_text(UNIT.format(number=number, callee=callees.get(number, "last")))
    Path("last.cc").write_text(LAST)
    names = [*(f"unit{number}" for number in range(units)), "last"]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        commands = ([compiler, "-O2", "-g", "-fPIC", "-c", f"{name}.cc"] for name in names)
        list(pool.map(partial(subprocess.run, check=True), commands))
    subprocess.run([compiler, "-shared", *(f"{name}.o" for name in names), "-o", "liblarge.so"], check=True)
    subprocess.run(["objcopy", "--strip-debug", "liblarge.so", "libbare.so"], check=True)


def crash(library: str, handler: str = INSTALL, python: str = sys.executable) -> float:
    Path("app.py").write_text(SCRIPT.format(handler=handler, library=library))
    limit = partial(resource.setrlimit, resource.RLIMIT_CORE, (0, 0) if handler else (-1, -1))
    fault = float(subprocess.run([python, "app.py"], capture_output=True, preexec_fn=limit).stdout)
    return time.monotonic() - fault


def gdb() -> float:
    crash("liblarge.so", handler="")
    [core] = Path().glob("core*")
    start = time.monotonic()
    command = ["gdb", "-batch", "-nx", "-ex", "bt full", sys.executable, core]
    printed = subprocess.run(command, check=True, capture_output=True).stdout
    seconds = time.monotonic() - start
    core.unlink()
    assert b"depth=8" in printed
    return seconds


def with_variables() -> float:
    shutil.rmtree("reports", ignore_errors=True)
    seconds = crash("liblarge.so")
    [path] = Path("reports").glob("*.json")
    frames = json.loads(path.read_text())["threads"][0]["frames"]
    assert sum(bool(frame.get("locals")) for frame in frames if frame["kind"] == "native") == DEPTH + 1
    return seconds


def compare(rounds: int, before: str | None) -> None:
    contenders = {"gdb, bt full": gdb, "crashguard": with_variables, "no DWARF": partial(crash, "libbare.so")}
    if before:
        contenders["no DWARF, before"] = partial(crash, "libbare.so", python=before)
    columns = list(zip(*([measure() for measure in contenders.values()] for _ in range(rounds)), strict=True))
    print(f"liblarge.so has {os.path.getsize('liblarge.so') / 1e6:.0f} MB")
    for name, times in zip(contenders, columns, strict=True):
        ratio = statistics.median(own / peers for own, peers in zip(times, columns[0], strict=True))
        print(f"{name:20}{statistics.median(times) * 1000:8.1f} ms {ratio:6.2f}x gdb")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--units", type=int, default=32, help=f"at least {DEPTH}")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--compiler", default="c++")
    parser.add_argument("--keep", help="a folder in which the library is built once, and kept")
    parser.add_argument("--before", help="a Python with another version of crashguard")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        os.makedirs(folder := options.keep or temporary, exist_ok=True)
        os.chdir(folder)
        if not os.path.exists("libbare.so"):
            build(max(options.units, DEPTH), options.compiler)
        compare(options.rounds, options.before)


if __name__ == "__main__":
    main()
