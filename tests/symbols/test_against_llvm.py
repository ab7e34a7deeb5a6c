"""Functions, files, lines and inlined calls, held against llvm-symbolizer at seeded addresses."""

import json
import os
import random
import sys
from pathlib import Path, PurePosixPath

import pytest
from symbols.samples import SHAPES, build, build_id, functions_in, loaded, report_at, symbolized, tool

from crashguard.binaries.elf import open_elf
from crashguard.symbols.demangle import demangle

RUST = """
use std::collections::BTreeMap;
#[no_mangle]
pub extern "C" fn tally(count: u32) -> usize {
    let mut names = BTreeMap::new();
    for number in (0..count).filter(|number| number % 3 == 0) {
        *names.entry(format!("{:x}", number % 7)).or_insert(0) += 1;
    }
    names.len()
}
"""


def seeded_addresses(symbol_file, count):
    chooser = random.Random(count)
    extents = sorted({extent for extent in functions_in(symbol_file).values() if extent[1]})
    chosen = chooser.choices(extents, [size for _, size in extents], k=count)
    return [start + chooser.randrange(size) for start, size in chosen]


def our_stacks(path, addresses):
    report = symbolized(report_at(path, addresses))
    assert report["problems"] == []
    stack = []
    for frame in report["threads"][0]["frames"]:
        stack.append((frame["function"], frame["file"], frame["line"]))
        if not frame["inlined"]:
            yield stack
            stack = []


def llvm_stacks(path, addresses, *options):
    output = tool("llvm-symbolizer", f"--obj={path}", "--output-style=JSON", *options, *map(hex, addresses))
    return [answer["Symbol"] for answer in json.loads(output)]


def same_place(file, line, theirs):
    if file is None:  # Where there is no DWARF, LLVM gives the object file's name, with line 0.
        return theirs["Line"] == 0
    # LLVM repeats a relative folder of compilation, as in ./malloc/./malloc/malloc.c.
    parts = tuple(part for part in PurePosixPath(file).parts if part != "..")
    their_parts = PurePosixPath(os.path.normpath(theirs["FileName"])).parts
    return their_parts[-len(parts) :] == parts and (line or 0) == theirs["Line"]


def disagreements(path, symbol_file, count):
    addresses = seeded_addresses(symbol_file, count)
    linked = llvm_stacks(path, addresses, "--no-demangle")
    plain = llvm_stacks(path, addresses, "--functions=short")
    symbols = functions_in(symbol_file).items()
    found = []
    for address, ours, theirs, short in zip(
        addresses, our_stacks(path, addresses), linked, plain, strict=True
    ):
        names = [{demangle(a["FunctionName"]), b["FunctionName"]} for a, b in zip(theirs, short, strict=True)]
        if ours[-1][0] not in names[-1]:  # Of a function's aliases, LLVM takes any and we the public one.
            aliases = (name for name, (start, size) in symbols if start <= address < start + size)
            names[-1] = {demangle(name.partition("@")[0].removeprefix("__GI_")) for name in aliases}
        agree = len(ours) == len(theirs) and all(
            function in allowed and same_place(file, line, frame)
            for (function, file, line), frame, allowed in zip(ours, theirs, names, strict=True)
        )
        if not agree:
            found.append(
                (hex(address), ours, [(f["FunctionName"], f["FileName"], f["Line"]) for f in theirs])
            )
    return found


def assert_agreement(path, count, symbol_file=None):
    found = disagreements(path, symbol_file or path, count)
    assert len(found) <= count // 100, found[:5]


def test_the_interpreter():
    shared = "libpython" in Path("/proc/self/maps").read_text()
    path = loaded("libpython")[0] if shared else os.path.realpath(sys.executable)
    if not open_elf(path).has(".debug_info"):
        pytest.skip("this Python has no debug information")
    assert_agreement(path, 400)


def test_the_c_library_with_its_debug_file():
    path, _ = loaded("libc.so")
    identity = build_id(path) or ""
    debug_file = f"/usr/lib/debug/.build-id/{identity[:2]}/{identity[2:]}.debug"
    if not os.path.exists(debug_file):
        pytest.skip("needs the C library's debug file (libc6-dbg)")
    assert_agreement(path, 400, debug_file)


@pytest.mark.parametrize(
    "flags",
    ["-gdwarf-5", "-gdwarf-4 -O3 -ffunction-sections -Wl,--gc-sections", "-gdwarf-5 -flto", "-gdwarf-2 -O0"],
)
def test_cpp(tmp_path, flags):
    tool("llvm-symbolizer", "--version")
    assert_agreement(build(SHAPES, tmp_path / "libshapes.so", *flags.split()), 300)


@pytest.mark.parametrize("compiler", ["arm-linux-gnueabihf-g++", "aarch64-linux-gnu-g++", "clang++"])
def test_cpp_from_other_compilers(tmp_path, compiler):
    path = tmp_path / "libshapes.so"
    tool(compiler, "-O2", "-g", "-fPIC", "-shared", "-Wl,--build-id", "-o", path, SHAPES)
    assert_agreement(path, 300)


@pytest.mark.parametrize("version", [4, 5])
def test_rust(tmp_path, version):
    if "dwarf-version" not in tool("rustc", "-C", "help"):
        pytest.skip("needs a rustc with -C dwarf-version")
    (tmp_path / "tally.rs").write_text(RUST)
    options = f"-O -g --crate-type=cdylib -Cdwarf-version={version} -Clink-arg=-Wl,--build-id"
    tool("rustc", *options.split(), "tally.rs", cwd=tmp_path)
    assert_agreement(tmp_path / "libtally.so", 300)
