import ctypes
import os
import struct
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile
from symbols.samples import CHAIN, build, frames, functions_in, report_at, symbolized, tool

from crashguard.report.blank import blank_native_frame

DESCRIPTOR = "struct { unsigned version, action; void *changed, *first; } __jit_debug_descriptor = {1};"


@pytest.fixture
def code():
    """The address of some memory that stands for generated code."""
    buffer = ctypes.create_string_buffer(4096)
    yield ctypes.addressof(buffer)


@pytest.fixture
def perf_map():
    path = Path(f"/tmp/perf-{os.getpid()}.map")
    yield path
    path.unlink(missing_ok=True)


def names(addresses, memory, report=None):
    report = report or report_at("linux-vdso.so.1", [])
    report["process"] = {"pid": os.getpid(), "uptime": 100.0}
    frames(report)[:] = [blank_native_frame() | {"address": hex(at), "trust": "context"} for at in addresses]
    return [frame["function"] for frame in frames(symbolized(report, memory=memory))]


def test_a_perf_map_names_generated_code(perf_map, code, own_memory):
    filler = "10 10 elsewhere\n" * 30_000
    perf_map.write_text(
        f"{code:x} 20 freed\nnonsense\n{filler}{code:x} 10 py::run:my app.py\n{code + 64:x} 8 cut o"
    )
    assert names([code, code + 15, code + 32, code + 64], own_memory) == [
        *["py::run:my app.py"] * 2,
        None,
        None,
    ]
    assert names([code], None) == [None]  # The process is gone, and another may have its id.


def test_a_perf_map_from_before_the_process_is_not_used(perf_map, code, own_memory):
    perf_map.write_text(f"{code:x} 10 stale\n")
    os.utime(perf_map, (0, 0))
    assert names([code], own_memory) == [None]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to give a file away")
def test_another_users_perf_map_is_not_used(perf_map, code, own_memory):
    perf_map.write_text(f"{code:x} 10 planted\n")
    os.chown(perf_map, 1234, 1234)
    assert names([code], own_memory) == [None]


def placed_object(path, address):
    """An object file as a JIT registers it: with the address that its code was given."""
    content = bytearray(path.read_bytes())
    with open(path, "rb") as file:
        elf = ELFFile(file)
        header_at = elf["e_shoff"] + elf.get_section_index(".text") * elf["e_shentsize"]
    struct.pack_into("P", content, header_at + 8 + struct.calcsize("P"), address)
    return ctypes.create_string_buffer(bytes(content), len(content))


def test_objects_registered_for_gdb_name_generated_code(tmp_path, code, own_memory):
    tool("cc", "-O2", "-c", "-o", tmp_path / "chain.o", CHAIN)
    image = placed_object(tmp_path / "chain.o", code)
    entry = ctypes.create_string_buffer(32)
    # It is its own successor, as in a list that was being changed.
    struct.pack_into("PPPQ", entry, 0, ctypes.addressof(entry), 0, ctypes.addressof(image), len(image))

    (tmp_path / "engine.c").write_text(f"{DESCRIPTOR} void engine(void) {{}}")
    path = build(tmp_path / "engine.c", tmp_path / "libengine.so")
    engine = ctypes.CDLL(str(path))
    descriptor = (ctypes.c_char * 24).in_dll(engine, "__jit_debug_descriptor")
    struct.pack_into("IIPP", descriptor, 0, 1, 0, 0, ctypes.addressof(entry))
    base = ctypes.cast(engine.engine, ctypes.c_void_p).value - functions_in(path)["engine"][0]

    functions = functions_in(tmp_path / "chain.o")
    addresses = [code + functions["helper"][0], code + functions["entry"][0] + 1, code + 4000]
    assert names(addresses, own_memory, report_at(path, [], base=base)) == ["helper", "entry", None]
