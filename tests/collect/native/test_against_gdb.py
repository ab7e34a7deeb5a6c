"""gdb reads the variables at the fault, and then lets the same process go on to its report."""

import json
import math
import shutil
import subprocess
import sys
from pathlib import Path

import harness
import pytest

HERE = Path(__file__).parent
SCRIPT = """
import ctypes, crashguard
crashguard.install()
ctypes.CDLL("./libsample.so").ledger(2, b"accounts")
"""
BUILDS = [
    *(("ledger.c", cc, f"-gdwarf-{v}", o) for cc in ("gcc", "clang") for v in (4, 5) for o in ("-O0", "-O2")),
    ("shop.cc", "g++", "-gdwarf-5", "-O2"),
    ("shop.cc", "clang++", "-gdwarf-4", "-O0"),
]

pytestmark = pytest.mark.skipif(not all(map(shutil.which, ("gdb", "clang"))), reason="needs gdb and clang")


def both_views(folder, script, libraries):
    """Pairs of gdb's variables and the report's, for each frame."""
    (folder / "app.py").write_text(script)
    steps = ["set auto-solib-add off", "run", f"sharedlibrary {libraries}", f"source {HERE}/gdb_values.py"]
    steps += ["handle all nostop noprint pass", "continue"]
    options = ["-batch", "-nx", "-iex=set debuginfod enabled off", *(f"-ex={step}" for step in steps)]
    outcome = harness.run(["gdb", *options, "--args", sys.executable, "app.py"], folder)
    frames = harness.crashed_thread(outcome.report)["frames"]
    ours = [{local["name"]: local["value"] for local in frame.get("locals") or ()} for frame in frames]
    return list(zip(json.loads((folder / "gdb.json").read_text()), ours, strict=False))


def is_same(theirs, ours):
    if isinstance(theirs, float):  # A report gives a float in its own precision, and gdb as a double.
        return math.isclose(theirs, float(ours), rel_tol=1e-7, abs_tol=1e-44) or repr(theirs) == ours
    return ours.split()[0] == theirs


@pytest.mark.parametrize("build", BUILDS, ids=" ".join)
def test_no_value_differs_and_nearly_all_are_there(tmp_path, build):
    source, *command = build
    subprocess.run([*command, "-fPIC", "-shared", HERE / source, "-o", tmp_path / "libsample.so"], check=True)
    pairs = [
        (name, value, ours.get(name))
        for theirs, ours in both_views(tmp_path, SCRIPT, "libsample")
        for name, value in theirs.items()
    ]
    found = [pair for pair in pairs if pair[2] is not None]
    print(f"{len(found)} of {len(pairs)}; missing: {[pair for pair in pairs if pair not in found]}")
    assert [pair for pair in found if not is_same(*pair[1:])] == []
    assert len(pairs) >= (100 if source == "ledger.c" else 12)
    assert len(found) >= 0.9 * len(pairs)
