import sys
import textwrap
from pathlib import Path

import harness
import pytest

PRELUDE = """\
import ctypes, os, sys
heap, other = ctypes.CDLL({heap!r}), ctypes.CDLL({other!r})
pointer, size_t = ctypes.c_void_p, ctypes.c_ssize_t
heap.make_block.argtypes = [size_t]
heap.make_with.argtypes = [ctypes.c_char_p, size_t, size_t]
for function in (heap.make_block, heap.make_with, heap.grow_block, other.make_tile):
    function.restype = pointer
for function in (heap.write_at, heap.read_at, heap.grow_block):
    function.argtypes = [pointer, size_t]
for function in (heap.drop_block, heap.drop_on_thread, other.drop_again):
    function.argtypes = [pointer]
"""


@pytest.fixture(scope="session")
def libraries(tmp_path_factory):
    folder, here = tmp_path_factory.mktemp("guard"), Path(__file__).parent
    return {
        source.stem: str(harness.compile_library(source, folder / f"lib{source.stem}.so", "-fno-builtin"))
        for source in (here / "heap.c", here / "other.cc")
    }


@pytest.fixture
def guarded(python, libraries):
    """Run a script under the guarded heap, with the two libraries loaded as `heap` and `other`."""

    def run(script, *arguments, option="--guard-heap", flags=(), **options):
        launcher = [*harness.COMMAND, "run", option, sys.executable, *flags]
        script = PRELUDE.format(**libraries) + textwrap.dedent(script)
        return python(script, *arguments, launcher=launcher, **options)

    return run
