import ctypes
import random
import time

import pytest
from symbols.samples import (
    CHAIN,
    FULL_CHAIN,
    SHAPES,
    build,
    chain_report,
    frames,
    functions_in,
    loaded,
    native_frame,
    places,
    problems,
    report_at,
    split,
    symbolized,
    tool,
)

from crashguard.reporter.symbolize import Symbolizer


def names(report, **options):
    Symbolizer(report, **options).name_frames()
    return [frame["function"] for frame in frames(report)]


def assemble(tmp_path, text):
    (tmp_path / "code.c").write_text("".join(f'__asm__("{line}");\n' for line in [".text", *text]))
    return build(tmp_path / "code.c", tmp_path / "libcode.so", "-g0")


def test_a_private_function_of_a_stripped_library_borrows_no_name(chain):
    functions = functions_in(chain)
    report = report_at(chain, [functions["helper"][0], functions["entry"][0], sum(functions["entry"])])
    tool("strip", chain)
    assert names(report) == [None, "entry", None]
    assert report["problems"] == []


def test_a_return_address_belongs_to_the_call_before_it(chain):
    start, size = functions_in(chain)["entry"]
    assert names(report_at(chain, [start + size], trust="cfi")) == ["entry"]
    assert names(report_at(chain, [start], trust="cfi")) != ["entry"]


def test_a_signal_frame_in_a_library_of_its_own_lacks_no_name(chain):
    report = report_at(chain, [functions_in(chain)["entry"][0]])
    signal_frame = frames(report)[0] | {"library": "linux-vdso.so.1", "function": "<signal handler called>"}
    frames(report).append(signal_frame)
    symbolizer = Symbolizer(report)
    assert not symbolizer.has_named(frames(report))

    symbolizer.name_frames()

    assert symbolizer.has_named(frames(report))


def test_the_c_librarys_public_names_win_over_their_aliases():
    path, base = loaded("libc.so")
    public = ["free", "malloc", "abort", "raise", "pthread_mutex_lock", "qsort", "read", "exit"]
    offsets = [ctypes.cast(ctypes.CDLL(path)[name], ctypes.c_void_p).value - base for name in public]
    assert names(report_at(path, offsets)) == public


def test_cpp_names_are_demangled(tmp_path):
    path = build(SHAPES, tmp_path / "libshapes.so", "-O0", "-g0")
    [start] = [start for name, (start, _) in functions_in(path).items() if "cell_at" in name]
    assert "geometry::cell_at<double>(std::" in names(report_at(path, [start]))[0]


def test_symbols_of_every_size_are_found_at_both_ends_and_not_beyond(tmp_path):
    chooser = random.Random(1)
    text, small = [], [1, 40, 255, 256, 3000]
    for number in range(300):
        size = chooser.choice([1, 40, 3000, 65_535, 65_536, 200_000] if number % 8 == 0 else small)
        text += [
            f".type f{number},%function",
            f"f{number}: .skip {size}",
            f".size f{number},{size}",
            ".skip 2",
        ]
    path = assemble(tmp_path, text)
    functions = functions_in(path)
    for number in chooser.sample(range(300), 20) + list(range(0, 300, 8)):
        start, size = functions[name := f"f{number}"]
        assert names(report_at(path, [start + size - 1])) == [name]
        assert names(report_at(path, [start - 1, start, start + size])) == [None, name, None]


def test_a_symbol_without_a_size_counts_only_where_the_unwind_table_starts_the_function(tmp_path):
    path = assemble(tmp_path, [".type kernel,%function", "kernel: .skip 16", "label: .skip 16"])
    start, _ = functions_in(path)["kernel"]
    report = report_at(path, [start + 20, start + 21, start + 22])
    frames(report)[0]["function_offset"] = hex(start)
    frames(report)[1]["function_offset"] = hex(start + 16)
    assert names(report) == ["kernel", None, None]


@pytest.mark.parametrize(
    ("compiler", "flags", "abi"),
    [
        ("arm-linux-gnueabihf-gcc", "-mthumb", "ARMv7, VFPv3-D16, hard-float"),
        ("arm-linux-gnueabihf-gcc", "-marm -mfpu=neon", "ARMv7, VFPv3, NEON, hard-float"),
        ("aarch64-linux-gnu-gcc", "-mbranch-protection=none", None),
    ],
)
def test_arm_files_are_read_on_any_host(tmp_path, compiler, flags, abi):
    path = tmp_path / "libchain.so"
    tool(compiler, *flags.split(), "-O2", "-g", "-fPIC", "-shared", "-Wl,--build-id", "-o", path, CHAIN)
    report = symbolized(chain_report(path))
    assert places(report) == FULL_CHAIN
    assert report["libraries"][0].get("abi") == abi

    start, size = functions_in(path)["helper"]
    return_address = start + size + (flags == "-mthumb")
    assert names(report_at(path, [return_address], trust="cfi")) == ["helper"]
    every_name = names(report_at(path, range(0, start + 256, 2)))
    assert "entry" in every_name
    assert not any(name.startswith("$") for name in every_name if name)


def test_own_name_is_the_same_with_and_without_a_debug_file(chain, tmp_path):
    functions = functions_in(chain)
    report = report_at(chain, [functions["helper"][0], functions["entry"][0]])
    assert [Symbolizer(report).own_name(frame) for frame in frames(report)] == ["helper", "entry"]

    split(chain, tmp_path / "libchain.so.debug")
    symbolizer = Symbolizer(report)
    symbolizer.name_frames()
    assert [(frame["function"], symbolizer.own_name(frame)) for frame in frames(report)] == [
        ("helper", None),
        ("entry", "entry"),
    ]


def test_own_name_in_the_c_library_is_an_exported_one(chain):
    libc = chain.rename(chain.with_name("libc.so.6"))
    report = chain_report(libc)
    assert names(report) == ["helper"]
    assert Symbolizer(report).own_name(frames(report)[0]) is None


def test_later_stacks_are_done_and_earlier_ones_left_alone(chain):
    report = chain_report(chain)
    symbolizer = Symbolizer(report)
    symbolizer.name_frames()
    symbolizer.locate_frames()
    stack = {"title": "Allocated at", "frames": [native_frame(chain, functions_in(chain)["entry"][0])]}
    finding = {"id": "heap-corruption", "confidence": "low", "summary": "", "evidence": [], "advice": None}
    report["findings"].append(finding | {"stacks": [stack]})
    symbolizer.name_frames()
    symbolizer.locate_frames()
    assert places(symbolized(report)) == FULL_CHAIN
    assert [(frame["function"], frame["file"]) for frame in stack["frames"]] == [("entry", str(CHAIN))]
    assert [frame["inlined"] for frame in frames(report)] == [True, True, False]


def test_at_crash_time_plumbing_gets_lines_only_where_it_faulted(chain):
    interpreter = chain.rename(chain.with_name("libpython3.11.so"))
    functions = functions_in(interpreter)
    report = report_at(interpreter, [functions["helper"][0], functions["entry"][0]])
    symbolizer = Symbolizer(report)
    symbolizer.name_frames()
    symbolizer.locate_frames()
    assert places(report) == [*FULL_CHAIN, ("entry", None, None)]
    symbolizer.locate_frames(everything=True)
    assert places(report)[-1][:2] == ("entry", "chain.c")


def test_a_passed_deadline_is_one_problem(chain):
    report = symbolized(chain_report(chain), deadline=time.monotonic())
    assert places(report) == [(None, None, None)]
    [problem] = problems(report)
    assert "time ran out" in problem
    assert Symbolizer(report, deadline=time.monotonic()).own_name(frames(report)[0]) is None
