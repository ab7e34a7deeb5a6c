"""The table of other Pythons' layouts, against their headers and against what the handler records."""

import random
import runpy
import subprocess
import sys

import harness
import pytest

from crashguard.sources.outside.layouts import OutsideLayout, rows_of
from crashguard.sources.record import Record
from crashguard.target.objects.code import compiled
from crashguard.target.objects.lines import from_locations, from_pairs

GENERATOR = runpy.run_path(str(harness.ROOT / "ports/layouts.py"))
ADDRESSES = {"the_type", "the_none", "the_true", "the_false", "interpreter_code", "sys_modules"}
ASK = "import sys, sysconfig; print(sysconfig.get_path('include'), sys.version_info[1], sys.abiflags + '-64')"


def test_it_is_what_the_headers_say(any_python):
    headers, minor, kind = subprocess.check_output([any_python, "-c", ASK], text=True).split()
    rows = GENERATOR["rows_of"](headers)
    assert rows_of(f"3.{minor}{kind}") == rows
    assert {name.removeprefix("told_") for name in rows} <= set(dir(OutsideLayout))


@pytest.mark.parametrize(("name", "build"), [("aarch64", "3.11-64"), ("armv7", "3.11-32")])
def test_it_holds_on_arm(name, build):
    recorded = vars(Record((harness.ROOT / f"tests/ports/samples/{name}.raw").read_bytes()).layout)
    shared = recorded.keys() - ADDRESSES
    assert len(shared) > 50
    assert {key: rows_of(build)[key] for key in shared} == {key: recorded[key] for key in shared}


def test_line_tables_are_read_as_python_reads_them():
    decode = from_locations if sys.version_info >= (3, 11) else from_pairs
    with open(subprocess.__file__) as file:
        codes = compiled(file.read(), 0)
    assert len(codes) > 50
    for code in codes:
        lines = []
        for end, line in decode(code.co_linetable, code.co_firstlineno):
            lines += [line] * (end - len(lines))
        assert lines == [line for start, end, line in code.co_lines() for _ in range(start, end)]


@pytest.mark.parametrize("decode", [from_locations, from_pairs])
def test_any_bytes_give_runs_that_go_forward(decode):
    chance = random.Random(16)
    for _ in range(500):
        ends = [end for end, _ in decode(chance.randbytes(chance.randrange(40)), 1)]
        assert ends == sorted(set(ends))
