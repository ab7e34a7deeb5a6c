"""Start-up with `install()`, beside bare Python. The two take turns.

Run it from an installed wheel, which pip has byte-compiled.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

ROUNDS = 300
RESIDENT = "\nprint(int(open('/proc/self/statm').read().split()[1]))"
PROGRAMS = {
    "bare Python": "pass",
    "install()": "import crashguard; crashguard.install()",
}


def seconds(code: str) -> float:
    start = time.perf_counter()
    os.waitpid(os.posix_spawn(sys.executable, [sys.executable, "-c", code], os.environ), 0)
    return time.perf_counter() - start


def resident_bytes(code: str) -> int:
    return int(subprocess.check_output([sys.executable, "-c", code + RESIDENT])) * os.sysconf("SC_PAGESIZE")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["SETUPTOOLS_USE_DISTUTILS"] = "stdlib"  # Its .pth file would flatter the ratios.
        rounds = [[seconds(code) for code in PROGRAMS.values()] for _ in range(ROUNDS)]
        sizes = [statistics.median(resident_bytes(code) for _ in range(9)) for code in PROGRAMS.values()]
    medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
    for name, median, size in zip(PROGRAMS, medians, sizes, strict=True):
        print(
            f"{name:22}{median * 1000:6.2f} ms {median / medians[0]:6.2f}x {(size - sizes[0]) / 1e6:+6.2f} MB"
        )


if __name__ == "__main__":
    main()
