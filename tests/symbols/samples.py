"""Real files to symbolize, and reports that point into them. pyelftools says where things are."""

import shutil
import subprocess
from pathlib import Path

import harness
import pytest
from elftools.elf.elffile import ELFFile

from crashguard.report.blank import blank_native_frame, blank_report, blank_thread
from crashguard.reporter.symbolize import Symbolizer

HERE = Path(__file__).parent
CHAIN, SHAPES = HERE / "chain.c", HERE / "shapes.cc"
CHAIN_FLAGS = ["-fcf-protection=none"]  # Some compilers start every function with a marker.


def tool(name, *arguments, cwd=None):
    """Run a program that the test can do without: where it is absent, the test is skipped."""
    if not shutil.which(name):
        pytest.skip(f"needs {name}")
    return subprocess.run(
        [name, *map(str, arguments)], check=True, capture_output=True, text=True, cwd=cwd
    ).stdout


def build(source, output, *flags):
    return harness.compile_library(source, output, "-Wl,--build-id", *flags)


def build_id(path):
    with open(path, "rb") as file:
        section = ELFFile(file).get_section_by_name(".note.gnu.build-id")
        return next(section.iter_notes())["n_desc"] if section else None


def functions_in(path, table=".symtab"):
    """Each function's name, with its start and size."""
    with open(path, "rb") as file:
        elf = ELFFile(file)
        thumb_bit = int(elf["e_machine"] == "EM_ARM")
        return {
            symbol.name: (symbol["st_value"] & ~thumb_bit, symbol["st_size"])
            for symbol in elf.get_section_by_name(table).iter_symbols()
            if symbol["st_info"]["type"] in ("STT_FUNC", "STT_LOOS") and symbol["st_shndx"] != "SHN_UNDEF"
        }


def loaded(name):
    """The path and the lowest address of a file that this process has loaded."""
    with open("/proc/self/maps") as maps:
        for line in maps:
            if line.split()[-1].rpartition("/")[2].startswith(name):
                return line.split()[-1], int(line.partition("-")[0], 16)
    pytest.skip(f"this Python has no {name}")


def native_frame(path, offset, trust="context", base=0):
    place = {"library": str(path), "address": hex(base + offset), "offset": hex(offset), "trust": trust}
    return blank_native_frame() | place


def report_at(path, offsets, trust="context", base=0):
    """A crash whose stack is these offsets in one library."""
    report = blank_report("crash")
    identity = build_id(path) if Path(path).is_file() else None
    report["libraries"] = [
        {"path": str(path), "base": hex(base), "size": None, "build_id": identity, "package": None}
    ]
    frames = [native_frame(path, offset, trust, base) for offset in offsets]
    report["threads"] = [blank_thread() | {"crashed": True, "frames": frames}]
    return report


def chain_report(path):
    """A fault at the load in chain.c, which is the first instruction of its helper."""
    return report_at(path, [functions_in(path)["helper"][0]])


def build_chain(output, *flags):
    return build(CHAIN, output, *CHAIN_FLAGS, *flags)


def split(path, debug_file, *options, link=True):
    """Move the library's symbols into a file of their own."""
    Path(debug_file).parent.mkdir(parents=True, exist_ok=True)
    tool("objcopy", "--only-keep-debug", *options, path, debug_file)
    tool("objcopy", "--strip-all", *[f"--add-gnu-debuglink={debug_file}"] * link, path)


def problems(report):
    return [problem["reason"] for problem in report["problems"]]


def frames(report):
    return harness.validated(report)["threads"][0]["frames"]


def symbolized(report, **options):
    symbolizer = Symbolizer(report, **options)
    symbolizer.name_frames()
    symbolizer.locate_frames(everything=True)
    symbolizer.describe_libraries()
    return report


def places(report):
    return [
        (frame["function"], frame["file"] and Path(frame["file"]).name, frame["line"])
        for frame in frames(report)
    ]


def _line_in(function):
    return next(
        n for n, line in enumerate(CHAIN.read_text().splitlines(), 1) if f"/* in {function} */" in line
    )


FULL_CHAIN = [(function, "chain.c", _line_in(function)) for function in ("first", "second", "helper")]
