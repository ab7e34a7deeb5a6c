import lzma
import shutil

import pytest
from symbols.samples import (
    FULL_CHAIN,
    SHAPES,
    build,
    build_chain,
    build_id,
    chain_report,
    functions_in,
    places,
    report_at,
    split,
    symbolized,
    tool,
)

from crashguard.binaries.elf import open_elf

NOTHING = [(None, None, None)]


@pytest.mark.parametrize("folder", [".", ".debug"])
def test_a_linked_debug_file(chain, tmp_path, folder):
    report = chain_report(chain)
    split(chain, tmp_path / folder / "chain.dbg")
    assert places(symbolized(report)) == FULL_CHAIN


@pytest.mark.parametrize("identity", ["-Wl,--build-id", "-Wl,--build-id=none"])
def test_a_linked_file_of_another_build_is_not_used(tmp_path, identity):
    path = build_chain(tmp_path / "libchain.so", identity)
    right, wrong = chain_report(path), chain_report(path)
    right["libraries"][0]["path"] = right["threads"][0]["frames"][0]["library"] = "/libchain.so"
    wrong["libraries"][0]["path"] = wrong["threads"][0]["frames"][0]["library"] = "/libchain.so"
    split(path, tmp_path / "chain.dbg")
    assert places(symbolized(right, sysroot=tmp_path)) == FULL_CHAIN

    split(build_chain(tmp_path / "libother.so", identity, "-Dentry=other"), tmp_path / "chain.dbg")
    assert places(symbolized(wrong, sysroot=tmp_path)) == NOTHING


def test_a_sysroot_with_absolute_links_and_a_build_id_folder(chain, tmp_path):
    root, identity = tmp_path / "board", build_id(chain)
    functions = functions_in(chain)
    report = report_at("/lib/libchain.so.1", [functions["helper"][0]])
    report["libraries"][0]["build_id"] = identity
    split(chain, root / f"usr/lib/debug/.build-id/{identity[:2]}/{identity[2:]}.debug", link=False)
    shutil.move(chain, root / "usr/lib/libchain.so.1.0")
    (root / "lib").symlink_to("/usr/lib")
    (root / "usr/lib/libchain.so.1").symlink_to("/lib/../lib/libchain.so.1.0")
    assert places(symbolized(report, sysroot=root)) == FULL_CHAIN
    assert report["problems"] == []
    assert report["libraries"][0]["compilers"]


@pytest.mark.parametrize("codec", ["zlib-gabi", "zlib-gnu", "zstd"])
def test_compressed_sections(chain, tmp_path, codec):
    if codec not in tool("objcopy", "--help"):
        pytest.skip(f"needs an objcopy with {codec}")
    report = chain_report(chain)
    split(chain, tmp_path / "chain.dbg", f"--compress-debug-sections={codec}")
    assert open_elf(str(tmp_path / "chain.dbg")).unpacked_size(".debug_info")
    assert places(symbolized(report)) == FULL_CHAIN


def test_minidebuginfo_gives_names(chain, tmp_path):
    report = chain_report(chain)
    split(chain, tmp_path / "mini", link=False)
    tool("objcopy", "--strip-all", "--keep-symbol=helper", tmp_path / "mini")
    (tmp_path / "mini").write_bytes(lzma.compress((tmp_path / "mini").read_bytes()))
    tool("objcopy", f"--add-section=.gnu_debugdata={tmp_path / 'mini'}", chain)
    assert places(symbolized(report)) == [("helper", None, None)]


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    return build(SHAPES, tmp_path_factory.mktemp("shapes") / "libshapes.so")


@pytest.mark.parametrize("options", [["-r"], ["-r", "--dwarf-5"], ["-M", "/usr/lib/debug/.dwz/gone.debug"]])
def test_dwz_changes_nothing(shapes, tmp_path, options):
    path = shutil.copy(shapes, tmp_path / "libshapes.so")
    offsets = [start + size // 2 for start, size in functions_in(path).values() if size]
    before = places(symbolized(report_at(path, offsets)))
    shutil.copy(shapes, tmp_path / "twin.so")
    tool("dwz", "-m", "shared.debug", *options, "libshapes.so", "twin.so", cwd=tmp_path)
    given = [tmp_path] if "-M" in options else []
    assert places(symbolized(report_at(path, offsets), debug_dirs=given)) == before

    (tmp_path / "shared.debug").unlink()
    without = places(symbolized(report_at(path, offsets)))
    assert [line for *_, line in without] == [line for *_, line in before]
    assert without != before
    assert {name for name, *_ in without} <= {name for name, *_ in before} | {None}


def test_dwarf_without_an_index_of_addresses(chain):
    tool("objcopy", "--remove-section=.debug_aranges", chain)
    assert places(symbolized(chain_report(chain))) == FULL_CHAIN


def test_split_dwarf_gives_the_line_that_stays_in_the_library(tmp_path):
    path = build_chain(tmp_path / "libchain.so", "-gsplit-dwarf")
    assert places(symbolized(chain_report(path))) == [("helper", *FULL_CHAIN[0][1:])]
