import os
import shutil
import sysconfig
import textwrap
from pathlib import Path

import harness
import pytest

PRELUDE = """\
import ctypes, os, sys
native = ctypes.CDLL("./flawed.so")
with open("runs", "a") as file:
    file.write("x")
run = os.path.getsize("runs")
"""


@pytest.fixture(scope="session")
def flawed_library(tmp_path_factory):
    output, source = tmp_path_factory.mktemp("flawed") / "flawed.so", Path(__file__).with_name("flawed.c")
    return harness.compile_library(source, output, "-fno-builtin", f"-I{sysconfig.get_path('include')}")


@pytest.fixture
def write_program(tmp_path, flawed_library):
    """Write app.py, in which `native` is flawed.c and `run` counts the runs."""
    shutil.copy(flawed_library, tmp_path)
    return lambda script: (tmp_path / "app.py").write_text(PRELUDE + textwrap.dedent(script))


@pytest.fixture
def why(cli, write_program):
    """Each variable would cost runs, so the program gets only those that a test names."""

    def run(script, *flags, env=None, **options):
        write_program(script)
        bare = {name: None for name in os.environ if name not in ("PATH", "CRASHGUARD_DIR")}
        return cli("why", *flags, "app.py", env=bare | (env or {}), **{"timeout": 240} | options)

    return run
