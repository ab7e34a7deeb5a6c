import os
import shutil

import pytest
from symbols.samples import build_chain

from crashguard.target.memory import ProcessMemory


@pytest.fixture(scope="session")
def built_chain(tmp_path_factory):
    return build_chain(tmp_path_factory.mktemp("built") / "libchain.so")


@pytest.fixture
def chain(built_chain, tmp_path):
    """A copy of chain.c's library, with its DWARF, that the test may change."""
    return shutil.copy(built_chain, tmp_path / "libchain.so")


@pytest.fixture
def own_memory():
    descriptor = os.open("/proc/self/mem", os.O_RDONLY)
    yield ProcessMemory(descriptor)
    os.close(descriptor)
