"""Which file stands for a loaded library, and what is known when none does."""

import ctypes
import os
import time

import pytest
from symbols.samples import (
    FULL_CHAIN,
    build_chain,
    chain_report,
    functions_in,
    loaded,
    places,
    problems,
    report_at,
    symbolized,
    tool,
)

from crashguard.report.blank import iso_time


def load(path):
    """Load the library here, and return a report with a frame in each of its two functions."""
    functions = functions_in(path)
    base = ctypes.cast(ctypes.CDLL(str(path)).entry, ctypes.c_void_p).value - functions["entry"][0]
    return report_at(path, [functions["helper"][0], functions["entry"][0]], base=base)


def test_a_file_with_another_build_id_is_not_used(chain):
    report = chain_report(chain)
    report["threads"][0]["frames"] *= 2
    build_chain(chain, "-Dhelper=renamed")
    assert places(symbolized(report)) == [(None, None, None)] * 2
    [problem] = problems(report)
    assert "libchain.so" in problem
    assert "build id differs" in problem
    assert "compilers" not in report["libraries"][0]


@pytest.mark.parametrize("hashes", ["gnu", "sysv"])
def test_a_deleted_librarys_exports_come_from_memory(tmp_path, own_memory, hashes):
    path = build_chain(tmp_path / "libchain.so", f"-Wl,--hash-style={hashes}")
    report = load(path)
    path.unlink()
    assert places(symbolized(report, memory=own_memory)) == [(None, None, None), ("entry", None, None)]
    assert problems(report) == [f"{path} cannot be opened: No such file or directory"]


def test_without_a_build_id_the_headers_in_memory_tell_a_replaced_file(tmp_path, own_memory):
    path = build_chain(tmp_path / "libchain.so", "-Wl,--build-id=none")
    assert places(symbolized(load(path), memory=own_memory))[:3] == FULL_CHAIN

    report = load(path)
    build_chain(tmp_path / "new.so", "-Wl,--build-id=none", "-Dentry=another_entry_point").rename(path)
    assert places(symbolized(report, memory=own_memory)) == [(None, None, None), ("entry", None, None)]


@pytest.mark.parametrize(
    ("change", "used"),
    [
        ({}, True),
        ({"origin": "log"}, False),
        ({"system": {"host": "elsewhere"}}, False),
        ({"time": iso_time(time.time() - 3600)}, False),
    ],
)
def test_without_a_build_id_a_later_look_needs_the_same_machine_and_an_older_file(chain, change, used):
    report = chain_report(chain) | {"system": {"host": os.uname().nodename}} | change
    report["libraries"][0]["build_id"] = None
    assert (places(symbolized(report)) == FULL_CHAIN) == used


def test_the_vdso_is_read_from_memory(own_memory, tmp_path):
    _, base = loaded("[vdso]")
    (tmp_path / "vdso").write_bytes(own_memory.read_up_to(base, 1 << 16))
    functions = functions_in(tmp_path / "vdso", ".dynsym")
    [start] = {start for name, (start, _) in functions.items() if name.endswith("clock_gettime")}
    report = symbolized(report_at("linux-vdso.so.1", [start], base=base), memory=own_memory)
    assert places(report)[0][0].endswith("clock_gettime")
    assert report["problems"] == []


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: os.symlink("/dev/zero", path)])
def test_only_a_regular_file_is_opened(chain, make):
    report = chain_report(chain)
    chain.unlink()
    make(chain)
    assert places(symbolized(report, debug_dirs=[chain.parent])) == [(None, None, None)]
    assert problems(report) == [f"{chain} cannot be opened: not a regular file"]


def test_packages_are_given_only_to_the_files_that_were_loaded():
    import _cffi_backend

    right, wrong = (report_at(_cffi_backend.__file__, [0]) for _ in range(2))
    wrong["libraries"][0]["build_id"] = "00" * 20
    right["system"]["host"] = os.uname().nodename
    [library] = symbolized(right)["libraries"]
    assert library["package"]["name"] == "cffi"
    assert library["package"]["urls"]
    assert symbolized(wrong)["libraries"][0]["package"] is None


def test_an_rpms_file_names_its_own_package(tmp_path):
    if "--package-metadata" not in tool("ld", "--help"):
        pytest.skip("needs binutils 2.39")
    note = '--package-metadata={"type":"rpm","name":"chain","version":"1.2-3.fc40"}'
    report = symbolized(chain_report(build_chain(tmp_path / "libchain.so", "-Xlinker", note)))
    assert report["libraries"][0]["package"] == {"name": "chain", "version": "1.2-3.fc40", "installer": "rpm"}
