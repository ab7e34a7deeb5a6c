import textwrap
from pathlib import Path

import harness
import pytest


@pytest.fixture(scope="session")
def states_library(tmp_path_factory):
    output = tmp_path_factory.mktemp("states") / "libstates.so"
    return harness.compile_library(Path(__file__).with_name("states.c"), output)


@pytest.fixture
def prelude(states_library):
    """Gives a script `native`, the functions of states.c, and `crash()`, which reads address 0x28."""
    return textwrap.dedent(f"""
        import crashguard, ctypes, os, resource, signal, sys, threading, time
        native = ctypes.CDLL({str(states_library)!r})
        def crash():
            native.read_at(ctypes.c_void_p(0x28))
    """)


@pytest.fixture
def program(python, prelude):
    """Run a script after the prelude. It calls `install()` itself."""

    def run(script, *arguments, **options):
        return python(prelude + textwrap.dedent(script), *arguments, **options)

    return run
