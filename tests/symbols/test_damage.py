"""A damaged file costs its own frames' detail and nothing else."""

import copy
import lzma
import os
import random
import struct
import time
import tracemalloc
import zlib

import pytest
from elftools.elf.elffile import ELFFile
from symbols.samples import (
    FULL_CHAIN,
    build_chain,
    chain_report,
    functions_in,
    places,
    problems,
    report_at,
    symbolized,
    tool,
)

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "300"))
PATIENCE = 20  # Seconds. A look-up that is still running then is taken to be endless.


def extents(path):
    """Where the headers and each section that we read lie in the file."""
    with open(path, "rb") as file:
        elf = ELFFile(file)
        read = ("debug", "sym", "str", "note", "version", "comment", "ARM.attributes")
        sections = [section for section in elf.iter_sections() if any(part in section.name for part in read)]
        headers = [(0, 64), (elf["e_shoff"], elf["e_shnum"] * elf["e_shentsize"])]
        return headers + [(section["sh_offset"], section["sh_size"]) for section in sections]


def damaged(content, places_to_hit, chooser):
    content = bytearray(content)
    for _ in range(chooser.choice([1, 1, 2, 8])):
        start, size = chooser.choice(places_to_hit)
        position = start + chooser.randrange(size)
        junk = chooser.choice(
            [chooser.randbytes(1), chooser.randbytes(4), b"\0" * 4, b"\xff" * 8, b"\x80" * 30]
        )
        content[position : position + len(junk)] = junk
    return content


def beside_a_sound_library(path, sound):
    report = report_at(path, [start for start, size in functions_in(path).values() if size])
    other = chain_report(sound)
    report["libraries"] += other["libraries"]
    report["threads"][0]["frames"] += other["threads"][0]["frames"]
    return report


def assert_contained(report):
    report = symbolized(copy.deepcopy(report), deadline=time.monotonic() + PATIENCE)
    assert places(report)[-3:] == FULL_CHAIN
    assert not any("time ran out" in problem for problem in problems(report))
    return report


@pytest.mark.parametrize(
    "flags", ["-gdwarf-5 -ffunction-sections", "-gdwarf-4 -ffunction-sections", "-gz", "-flto"]
)
def test_any_bytes_changed(tmp_path, built_chain, flags):
    path = build_chain(tmp_path / "libchain.so", *flags.split())
    report = beside_a_sound_library(path, built_chain)
    content, targets, chooser = path.read_bytes(), extents(path), random.Random(flags)
    noticed = 0
    for _ in range(ROUNDS):
        path.write_bytes(damaged(content, targets, chooser))
        noticed += bool(assert_contained(report)["problems"])
    assert 0 < noticed < ROUNDS


def test_cut_off_anywhere_a_file_gives_less_but_nothing_false(chain, built_chain):
    report = beside_a_sound_library(chain, built_chain)
    whole = {name for name, *_ in places(assert_contained(report))}
    for size in sorted(random.Random(0).sample(range(chain.stat().st_size), 100), reverse=True):
        os.truncate(chain, size)
        result = assert_contained(report)
        assert {name for name, *_ in places(result)} <= whole | {None}
        assert any(str(chain) in problem for problem in problems(result))


def peak_memory_of(action):
    tracemalloc.start()
    try:
        return action(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_huge_file_is_not_read_whole(chain):
    report = chain_report(chain)
    os.truncate(chain, 50 << 30)
    _, peak = peak_memory_of(lambda: symbolized(report))
    assert places(report) == FULL_CHAIN
    assert peak < 20 << 20


def test_an_endless_symbol_table_leaves_time_for_the_next_library(chain, built_chain):
    report = beside_a_sound_library(chain, built_chain)
    with open(chain, "r+b") as file:
        elf = ELFFile(file)
        if elf.elfclass != 64:
            pytest.skip("needs 64-bit files")
        file.seek(elf["e_shoff"] + elf.get_section_index(".symtab") * elf["e_shentsize"] + 24)
        file.write(struct.pack("<QQ", 1 << 20, 200 << 30))
        file.truncate(201 << 30)
    symbolized(report, deadline=time.monotonic() + 2)
    assert places(report)[-3:] == FULL_CHAIN
    assert problems(report) == [f"{chain} took too long to read; crashguard symbolize has no time limit"]


@pytest.mark.parametrize("section", [".zdebug_info", ".gnu_debugdata"])
def test_a_decompression_bomb(chain, tmp_path, section):
    zeros = bytes(64 << 20)
    if section == ".zdebug_info":
        bomb = b"ZLIB" + struct.pack(">Q", len(zeros)) + zlib.compress(zeros, 1)
    else:
        bomb = lzma.compress(zeros, preset=0)
    (tmp_path / "bomb").write_bytes(bomb)
    report = chain_report(chain)
    removal = "--strip-all" if section == ".gnu_debugdata" else "--remove-section=.debug_info"
    tool("objcopy", removal, f"--add-section={section}={tmp_path / 'bomb'}", chain)
    _, peak = peak_memory_of(lambda: symbolized(report))
    assert peak < 32 << 20
    assert "would unpack to over" in problems(report)[0]
