"""One reader serves a library's file and its loaded image. pyelftools says what both should give."""

import ctypes
import os
import random

import harness
import pytest
from elftools.elf.elffile import ELFFile

from crashguard.binaries.elf.dynamic import Image
from crashguard.binaries.source import CorruptError
from crashguard.target.memory import ProcessMemory

EXPORTS = [f"export_{number}" for number in range(40)]


@pytest.fixture(scope="module", params=["gnu", "sysv"])
def library(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    functions = "".join(f"int {name}(void) {{ return getpid(); }}\n" for name in EXPORTS)
    (folder / "many.c").write_text(f"#include <unistd.h>\n{functions}")
    (folder / "versions").write_text("MANY_1 { global: export_*; local: *; };")
    options = (
        f"-Wl,--hash-style={request.param},--version-script={folder / 'versions'}",
        f"-Wl,-soname,lib{request.param}.so.1,--enable-new-dtags,-rpath,/opt/many",
    )
    return harness.compile_library(folder / "many.c", folder / "libmany.so", *options)


@pytest.fixture(params=["file", "memory"])
def image(request, library):
    if request.param == "file":
        yield Image.of_file(str(library))
        return
    address = ctypes.cast(ctypes.CDLL(str(library)).export_0, ctypes.c_void_p).value
    bias = address - dict(dynamic_symbols(library))["export_0"]
    descriptor = os.open("/proc/self/mem", os.O_RDONLY)
    yield Image.in_memory(str(library), ProcessMemory(descriptor), bias, bias)
    os.close(descriptor)


def dynamic_symbols(path):
    with open(path, "rb") as file:
        table = ELFFile(file).get_section_by_name(".dynsym")
        return [(symbol.name, symbol["st_value"]) for symbol in table.iter_symbols()]


def test_names_and_versions(image, library):
    with open(library, "rb") as file:
        tags = ELFFile(file).get_section_by_name(".dynamic").iter_tags("DT_NEEDED")
        assert image.needed == [tag.needed for tag in tags]
    assert image.soname in ("libgnu.so.1", "libsysv.so.1")
    assert (image.runpath, image.rpath, image.versions()) == ("/opt/many", None, ["MANY_1"])


def test_the_hash_table_gives_each_definition_and_the_length_of_dynsym(image, library):
    expected = dynamic_symbols(library)
    table = image.symbol_table()
    assert [(table.name_of(symbol), symbol.address) for symbol in table] == expected
    for name in EXPORTS:
        assert [symbol.address for symbol in image.definitions(name)] == [dict(expected)[name]]
    assert image.definitions("getpid") == image.definitions("absent") == []


def test_a_jump_slot_counts_only_with_calls(image):
    def imported(calls):
        return {image.string(image.symbol(index).name_offset) for index in image.symbol_slots(calls).values()}

    assert "getpid" in imported(calls=True) - imported(calls=False)


def test_damage_raises_nothing_but_corrupt_error(library, tmp_path):
    content, chooser, path = library.read_bytes(), random.Random(0), tmp_path / "damaged.so"
    sound = Image.of_file(str(library)).elf
    extents = [(each.offset, each.file_size) for each in (sound.loadable[0], sound.loadable[-1])]
    refused = 0
    for _ in range(400):
        damaged = bytearray(content)
        for start, size in chooser.choices(extents, k=8):
            damaged[start + chooser.randrange(size)] = chooser.choice([0, 0x80, 0xFF, chooser.randrange(256)])
        path.write_bytes(damaged)
        if image := Image.of_file(str(path)):
            image.definitions("export_7"), image.versions()
            try:
                image.needed_versions(), image.symbol_slots(), next(iter(image.symbol_table()), None)
            except CorruptError:
                refused += 1
    assert 0 < refused < 400
