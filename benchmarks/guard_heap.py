"""Run real programs bare, with the guarded heap and under Valgrind's memcheck, and compare.

    python benchmarks/guard_heap.py [--no-valgrind] [PROGRAM ...]

It needs NumPy, SciPy, PyTorch, pytest, Hypothesis and Valgrind. It fails if the guarded heap changes a result
or misses a target. Times are CPU times, with one thread for numerical work.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from typing import NamedTuple

MOST_TIME, MOST_MEMORY, BUDGET_MIB, LEAST_GAIN = 3, 2, 128, 5
ROUNDS = 3  # Valgrind runs once.

TRAINING = """
import torch
torch.manual_seed(0)
layers = [torch.nn.Conv2d(1, 8, 3), torch.nn.ReLU(), torch.nn.Flatten(), torch.nn.Linear(8 * 14 * 14, 10)]
model = torch.nn.Sequential(*layers)
optimizer = torch.optim.Adam(model.parameters())
images, labels = torch.randn(512, 1, 16, 16), torch.randint(10, (512,))
for step in range(600):
    batch = torch.randint(512, (32,))
    optimizer.zero_grad()
    loss = torch.nn.functional.cross_entropy(model(images[batch]), labels[batch])
    loss.backward()
    optimizer.step()
    print(loss.item().hex())
"""
PYTEST = ["-m", "pytest", "-q", "-rA", "--tb=no", "-p", "no:cacheprovider", "-m", "not slow", "--pyargs"]
PROGRAMS = {
    "numpy": [*PYTEST, "numpy._core.tests.test_indexing", "numpy.lib.tests.test_arraypad", "numpy.fft"],
    "scipy": [*PYTEST, "scipy.sparse.csgraph", "scipy.linalg.tests.test_decomp_lu"],
    "torch": ["-c", TRAINING],
}
RESULT = re.compile(r"^(?:(?:PASSED|FAILED|ERROR|XFAIL|XPASS|SKIPPED) .*|0x\S+)$", re.M)
ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}


class Run(NamedTuple):
    seconds: float
    mebibytes: float
    status: int
    results: list[str]
    errors: str


def run(command: list[str], **variables: str) -> Run:
    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryFile("w+") as output,
        tempfile.TemporaryFile("w+") as errors,
    ):
        env = os.environ | ENVIRONMENT | variables
        child = subprocess.Popen(command, cwd=folder, env=env, stdout=output, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        seconds, results = usage.ru_utime + usage.ru_stime, RESULT.findall(output.read())
        return Run(seconds, usage.ru_maxrss / 1024, child.returncode, results, errors.read())


def compare(name: str, with_valgrind: bool) -> list[str]:
    """Print the program's figures, and return what it misses."""
    command = [sys.executable, *PROGRAMS[name]]
    guard = [sys.executable, "-m", "crashguard", "run", "--guard-heap", *command]
    rounds = [(run(command), run(guard)) for _ in range(ROUNDS)]
    bare, ours = (min(runs) for runs in zip(*rounds, strict=True))
    if bare.status or not bare.results:
        return [f"it fails by itself:\n{bare.errors}"]
    share = re.search(r"buffers \((.*?)\)", ours.errors)
    print(f"{name}: {len(bare.results):,} results; {share[1] if share else 'none'} of buffers guarded")
    rows = {"bare": bare, "guarded": ours}
    rows["aimed"] = aimed = run([sys.executable, "-m", "crashguard", "run", "--guard-only", name, *command])
    print(f"  --guard-only {name}:", *re.findall(r"It (guarded .*)", aimed.errors))
    if with_valgrind:  # Like the guarded heap, it then sees Python's objects and ignores unset values.
        options = ["--quiet", "--leak-check=no", "--undef-value-errors=no"]
        rows["valgrind"] = run(["valgrind", *options, *command], PYTHONMALLOC="malloc")
    for label, each in rows.items():
        print(
            f"  {label:9}{each.seconds:7.1f} s {each.seconds / bare.seconds:5.1f}x"
            f"{each.mebibytes:7.0f} MiB {each.mebibytes / bare.mebibytes:4.1f}x  status {each.status}",
            flush=True,
        )
    changed = [
        each
        for _, each in [*rounds, (bare, aimed)]
        if (each.status, each.results) != (bare.status, bare.results)
    ]
    checks = {
        f"the results differ:\n{changed[0].errors if changed else ''}": not changed,
        f"it takes over {MOST_TIME} times as long": ours.seconds <= MOST_TIME * bare.seconds,
        "it takes too much memory": ours.mebibytes <= MOST_MEMORY * bare.mebibytes + BUDGET_MIB,
        f"it is not {LEAST_GAIN} times as fast as Valgrind": not with_valgrind
        or rows["valgrind"].seconds >= LEAST_GAIN * ours.seconds,
    }
    return [words for words, is_met in checks.items() if not is_met]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("programs", nargs="*", metavar="PROGRAM", help=f"of {', '.join(PROGRAMS)}")
    parser.add_argument("--no-valgrind", action="store_true", help="leave out the slow part")
    options = parser.parse_args()
    if unknown := set(options.programs) - set(PROGRAMS):
        parser.error(f"no such program: {', '.join(unknown)}")
    if not options.no_valgrind and not shutil.which("valgrind"):
        parser.error("valgrind is not installed")
    names = options.programs or PROGRAMS
    misses = [f"{name}: {miss}" for name in names for miss in compare(name, not options.no_valgrind)]
    print("\n".join(misses) or "The results are the same, and every target is met.")
    return bool(misses)


if __name__ == "__main__":
    sys.exit(main())
