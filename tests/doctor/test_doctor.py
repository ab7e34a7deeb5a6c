"""`crashguard doctor`, alone, with one name and with several."""

import json
import platform
from pathlib import Path

import harness
import pytest

CLASHING = """
    #include <stdlib.h>
    _Alignas(16) static char built_in[4096];
    char *scratch = built_in + 16;
    __attribute__((constructor)) static void clear(void) { if (scratch != built_in + 16) free(scratch); }
"""


def test_alone_describes_the_environment_and_proves_reporting(cli):
    outcome = cli("doctor", env={"OMP_NUM_THREADS": "3", "CUDA_TOKEN": "hunter2hunter2"})

    assert outcome.returncode == 0, outcome.stdout
    for text in (platform.python_version(), "OMP_NUM_THREADS=3", "numpy ", "stack ", "Reporting works"):
        assert text in outcome.stdout
    assert "hunter2" not in outcome.stdout
    assert outcome.reports == []


@pytest.mark.parametrize(
    ("env", "problem"),
    [({"CRASHGUARD": "0"}, "CRASHGUARD=0"), ({"CRASHGUARD_DIR": "/dev/null/x"}, "cannot be written")],
)
def test_alone_fails_if_no_report_would_be_written(cli, env, problem):
    outcome = cli("doctor", "--format", "json", env=env)

    assert outcome.returncode == 1
    assert problem in json.loads(outcome.stdout)["problems"][0]


def test_library_with_its_tree(build, cli, tmp_path):
    codec = build("vendor/libcodec.so.2", "")
    build(
        "libplayer.so", "", build("libmiddle.so", "", codec), "-Wl,-rpath,$ORIGIN", "-Wl,--enable-new-dtags"
    )

    broken = cli("doctor", "libplayer.so")
    mended = cli("doctor", "libplayer.so", env={"LD_LIBRARY_PATH": codec.parent})

    assert (broken.returncode, mended.returncode) == (1, 0)
    assert "Cause: libcodec.so.2, which libmiddle.so needs, was not found." in broken.stdout
    middle = f"\n  libmiddle.so => {tmp_path}/libmiddle.so (the RUNPATH of libplayer.so)\n"
    assert f"{middle}    libcodec.so.2 => NOT FOUND\n" in broken.stdout
    assert f"{middle}    libcodec.so.2 => {codec} (LD_LIBRARY_PATH)\n" in mended.stdout
    assert broken.report["kind"] == "loader-error"


def test_names_the_pair_among_ten_harmless_modules(build, cli, tmp_path):
    for name, mode in (("trainer", "ctypes.RTLD_GLOBAL"), ("dataset", "ctypes.RTLD_LOCAL")):
        build(f"lib{name}.so", CLASHING)
        (tmp_path / f"{name}.py").write_text(f"import ctypes; ctypes.CDLL('./lib{name}.so', {mode})")
    names = [
        "csv",
        "math",
        "trainer",
        "zlib",
        "array",
        "struct",
        "select",
        "time",
        "dataset",
        "mmap",
        "cmath",
        "re",
    ]

    outcome = cli("doctor", *names, "--format", "json")

    result = json.loads(outcome.stdout)
    [failure] = result["failures"]
    assert outcome.returncode == 1
    assert (failure["order"], failure["detail"]) == (["trainer", "dataset"], "SIGABRT")
    assert failure["findings"][0]["id"] == "symbol-clash"
    assert len(result["trials"]) <= len(names) + 12
    assert sorted(result["working_order"]) == sorted(names)
    assert cli("run", "-c", f"import {', '.join(result['working_order'])}").returncode == 0


def test_table_of_each_way_to_fail(cli, tmp_path):
    (tmp_path / "leaves.py").write_text("raise SystemExit(0)")
    (tmp_path / "first.py").write_text("")
    (tmp_path / "second.py").write_text("import sys; assert 'first' not in sys.modules, '\\x1b[2J'")

    outcome = cli("doctor", "absent", "leaves", "first", "second")

    rows = [" ".join(line.split()) for line in outcome.stdout.splitlines()]
    assert rows[:6] == [
        "absent alone FAILS: ModuleNotFoundError",
        "leaves alone FAILS: exit status 0",
        "first alone ok",
        "second alone ok",
        "first, then second FAILS: AssertionError in second",
        "second, then first ok",
    ]
    assert rows[-1] == "This order works: second first"
    assert "\x1b" not in outcome.stdout


def test_import_that_hangs_is_ended(cli, tmp_path):
    (tmp_path / "stuck.py").write_text("import os, time; print(os.getpid(), flush=True); time.sleep(600)")

    outcome = cli("doctor", "stuck", "--timeout", "2", "--format", "json")

    [failure] = json.loads(outcome.stdout)["failures"]
    assert (outcome.returncode, failure["outcome"]) == (1, "timeout")
    harness.wait_for(lambda: not Path("/proc", failure["output"]).exists())


@pytest.mark.parametrize("arguments", [["scikit-learn"], ["os; print(1)"], [""], ["--timeout", "nan"]])
def test_bad_arguments_get_one_line(cli, arguments):
    outcome = cli("doctor", *arguments)

    assert (outcome.returncode, outcome.stdout, outcome.stderr.count("\n")) == (2, "", 1)
