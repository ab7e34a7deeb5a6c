import os
import random
import shutil
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

import harness
import pytest
from fixtures.outside import core_of, needs, python_lines, thread_named
from harness import crashed_thread, functions, in_order

from crashguard.report.errors import InputError
from crashguard.reporter.outside import report_on_core

CRASH = """
import ctypes, threading, time

def idle():
    ready.set()
    time.sleep(60)

def main():
    rows = [n for n in range(3)]
    # A remark, which a later edit may move.
    ctypes.CDLL("./libfaults.so").read_null(len(rows))

ready = threading.Event()
threading.Thread(target=idle, name="idler", daemon=True).start()
ready.wait()
main()
"""
CALL = 'ctypes.CDLL("./libfaults.so").read_null(len(rows))'


@pytest.fixture
def library(faults, tmp_path):
    return Path(shutil.copy(faults, tmp_path))


@pytest.fixture(scope="module")
def whole(faults, tmp_path_factory):
    folder = tmp_path_factory.mktemp("core")
    shutil.copy(faults, folder)
    (folder / "app.py").write_text(CRASH)
    core = core_of([sys.executable, "app.py", "--name", "two words"], folder, {"OMP_NUM_THREADS": "3"})
    yield core
    core.unlink()


def assert_whole(report):
    frames = crashed_thread(report)["frames"]
    assert in_order(frames, "read_null", "ffi_call", "main", "<module>")
    assert python_lines(frames) == [("main", CALL), ("<module>", "main()")]
    assert "idle" in functions(thread_named(report, "idler")["frames"])
    assert (report["findings"][0]["id"], report["problems"]) == ("null-dereference", [])


def test_any_python(any_python, dump, library, report_of):
    report = report_of("core", dump(CRASH, any_python))
    assert_whole(report)
    [main] = [frame for frame in crashed_thread(report)["frames"] if frame["function"] == "main"]
    assert [(each["name"], each["type"], each["length"]) for each in main["locals"]] == [("rows", "list", 3)]
    version = subprocess.check_output([any_python, "-V"], text=True).split()[1]
    assert (report["python"]["version"], report["python"]["executable"]) == (version, str(any_python))


def test_an_edited_source_is_not_quoted(any_python, dump, library, report_of, tmp_path):
    core = dump(CRASH, any_python)
    (tmp_path / "app.py").write_text(CRASH.replace("    # A remark", "\n    # A remark"))
    assert python_lines(crashed_thread(report_of("core", core))["frames"])[0] == ("main", None)


def test_it_says_what_a_core_holds_and_no_more(whole, report_of):
    report = report_of("core", whole)
    assert report["process"]["command"] == [sys.executable, "app.py", "--name", "two words"]
    assert report["environment"]["OMP_NUM_THREADS"] == "3"
    assert report["system"]["libc"] == os.confstr("CS_GNU_LIBC_VERSION")
    unknown = (
        report["time"],
        report["system"]["host"],
        report["process"]["limits"],
        report["system"].get("cpu"),
    )
    assert unknown == (None,) * 4


@pytest.mark.parametrize("fault", ["read_null()", "abort()"])
def test_a_signal_that_faulthandler_raised_again(fault, dump, library, python, report_of):
    script = f"import ctypes, faulthandler\nfaulthandler.enable()\nctypes.CDLL('./libfaults.so').{fault}"
    seen = python(script, launcher=(sys.executable, "-X", "crashguard")).report
    report = report_of("core", dump(script))
    assert report["fingerprint"] == seen["fingerprint"]
    assert not any("faulthandler" in name for name in functions(crashed_thread(report)["frames"]))


def test_gcore_of_a_living_process(bare, report_of, tmp_path):
    needs("gcore")
    program = bare("import time\ndef wait():\n    print('ready'); time.sleep(60)\nwait()")
    subprocess.run(["gcore", "-o", tmp_path / "core", str(program.pid)], check=True, capture_output=True)
    report = report_of("core", f"core.{program.pid}")
    (tmp_path / f"core.{program.pid}").unlink()
    assert (report["kind"], report["signal"], report["problems"]) == ("snapshot", None, [])
    assert in_order(report["threads"][0]["frames"], "nanosleep", "wait", "<module>", "Py_RunMain", "_start")


def test_a_core_that_gdb_wrote_at_the_fault(library, report_of, tmp_path):
    needs("gdb")
    (tmp_path / "app.py").write_text(CRASH)
    command = [
        "gdb",
        "-batch",
        "-nx",
        "-readnever",
        "-ex",
        "run",
        "-ex",
        "gcore core",
        "--args",
        sys.executable,
        "app.py",
    ]
    harness.run(command, tmp_path)
    assert_whole(report_of("core", "core"))
    (tmp_path / "core").unlink()


@pytest.mark.parametrize(("tool", "suffix"), [("zstd", "zst"), ("xz", "xz"), ("lz4", "lz4"), ("gzip", "gz")])
def test_packed_as_systemd_does(tool, suffix, whole, cli, report_of, tmp_path):
    needs(tool)
    if tool == "lz4":
        pytest.importorskip("lz4")
    packed = subprocess.check_output([tool, "-1", "-c", whole])
    path = tmp_path / f"core.python3.1000.{'a' * 32}.4242.1700000000000000.{suffix}"
    path.write_bytes(packed)
    report = report_of("core", path)
    assert_whole(report)
    assert report["time"] == "2023-11-14T22:13:20.000Z"
    path.write_bytes(packed[: len(packed) * 2 // 3])
    assert "it is cut off at" in cli("core", path).stdout


def test_cut_by_ulimit(dump, library, report_of):
    report = report_of("core", dump(CRASH, blocks=400))
    [frame] = crashed_thread(report)["frames"]
    assert (report["signal"]["name"], frame["library"], frame["function"]) == ("SIGSEGV", str(library), None)
    assert "`ulimit -c`" in report["problems"][0]["reason"]
    assert report["fingerprint"].endswith("-partial") and {"native-frames", "python-frames"} <= set(
        report["lost"]
    )


def test_another_build_gives_no_name_until_the_right_one_is_given(dump, library, report_of, tmp_path):
    core = dump(CRASH)
    copy = tmp_path / "root" / library.relative_to("/")
    copy.parent.mkdir(parents=True)
    library.rename(copy)
    harness.compile_library(harness.ROOT / "tests/fixtures/faults.c", library, "-Dread_null=impostor")

    report = report_of("core", core)
    first = crashed_thread(report)["frames"][0]
    assert (first["library"], first["file"]) == (str(library), None)
    assert first["function"] in (None, "read_null")  # The core has the first page, with the exports.
    assert f"{library} is another build" in report["problems"][0]["reason"]
    assert "main" in functions(crashed_thread(report)["frames"])
    assert "smashed-stack" not in [finding["id"] for finding in report["findings"]]

    shutil.copy(tmp_path / "app.py", copy.parent)
    assert_whole(report_of("core", core, "--sysroot", "root"))


def test_an_executable_that_has_moved(dump, library, cli, report_of, tmp_path):
    if not os.path.exists("/usr/bin/python3"):
        pytest.skip("needs a Python that is one file")
    core = dump(CRASH, shutil.copy("/usr/bin/python3", tmp_path / "python3"), env={"PYTHONHOME": "/usr"})
    (tmp_path / "python3").rename(tmp_path / "moved")
    assert "python3 cannot be opened" in cli("core", core).stdout
    assert_whole(report_of("core", core, "--executable", "moved"))
    refused = cli("core", core, "--executable", "/bin/sh")
    assert (refused.returncode, "/bin/sh is not the program" in refused.stderr) == (2, True)


def test_a_program_that_is_not_python(report_of, tmp_path):
    report = report_of("core", core_of(["sh", "-c", "kill -QUIT $$"], tmp_path))
    assert (report["signal"]["name"], report["problems"][0]["reason"]) == ("SIGQUIT", "it is not Python")
    assert "kill" in functions(crashed_thread(report)["frames"])


def test_a_program_on_musl_which_has_no_unwind_tables(report_of, tmp_path):
    needs("musl-gcc")
    (tmp_path / "sort.c").write_text(
        "#include <stdlib.h>\n"
        "static int compare(const void *one, const void *other) { abort(); }\n"
        "int main(void) { int rows[9] = {0}; qsort(rows, 9, sizeof *rows, compare); return rows[0]; }\n"
    )
    subprocess.run(["musl-gcc", "-O2", "-Wl,--eh-frame-hdr", "sort.c"], cwd=tmp_path, check=True)

    frames = crashed_thread(report_of("core", core_of(["./a.out"], tmp_path)))["frames"]

    assert in_order(frames, "abort", "compare", "qsort", "main")
    assert {frame["trust"] for frame in frames[1 : functions(frames).index("main") + 1]} == {"code", "cfi"}


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (lambda core: b"", "is empty"),
        (lambda core: b"Segmentation fault\n" * 9, "is not a core file"),
        (lambda core: b"ProblemType: Crash\n", "apport-unpack"),
        (lambda core: Path("/bin/sh").read_bytes(), "is a program or a library"),
        (lambda core: core[:100], "before the end of its headers"),
        (lambda core: core[:18] + struct.pack("<H", 40) + core[20:], "is from armv7l"),
        (lambda core: b"\x1f\x8b\x08 and no more", "cannot be unpacked"),
    ],
)
def test_other_files_get_one_line(content, said, whole, cli, tmp_path):
    (tmp_path / "given").write_bytes(content(whole.read_bytes()[:100_000]))
    outcome = cli("core", "given")
    assert (outcome.returncode, outcome.stdout, outcome.stderr.count("\n")) == (2, "", 1)
    assert said in outcome.stderr


def read_or_refuse(path):
    """In this process, for speed."""
    began = time.monotonic()
    try:
        report = harness.validated(report_on_core(str(path), None, None))
    except InputError:
        return None
    finally:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        assert time.monotonic() - began < 60
    assert [each for each in report["problems"] if "Error(" in each["reason"]] == []
    return report


def test_no_cut_gives_a_name_or_a_cause_that_the_whole_file_does_not(whole, tmp_path):
    def said(report):
        names = {name for thread in report["threads"] for name in functions(thread["frames"])}
        return names | {finding["id"] for finding in report["findings"]}

    chance, size, copy = random.Random(16), whole.stat().st_size, shutil.copy(whole, tmp_path / "core")
    truth, counts = said(read_or_refuse(whole)), set()
    cuts = [
        *(size - chance.randrange(200_000) for _ in range(8)),
        *(int(size ** chance.random()) for _ in range(40)),
    ]
    for cut in sorted([*cuts, *chance.sample(range(size), 12)], reverse=True):
        os.truncate(copy, cut)
        if report := read_or_refuse(copy):
            assert said(report) <= truth, cut
            counts.add(len(said(report)))
    assert len(counts) > 2


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 1))))
def test_no_change_gives_a_traceback_or_a_hang(seed, whole, tmp_path, monkeypatch):
    """The changes fall on bytes that the reader looks at."""
    from crashguard.sources.outside import core as source

    reads, open_core = [], source.open_core

    def noting(path):
        file = open_core(path)
        read = file.read
        file.read = lambda offset, size: (reads.append((offset, size)), read(offset, size))[1]
        return file

    with monkeypatch.context() as patch:
        patch.setattr(source, "open_core", noting)
        read_or_refuse(whole)
    chance, content, reports = random.Random(seed), whole.read_bytes(), 0
    reads = sorted({each for each in reads if each[1]})
    with open(shutil.copy(whole, tmp_path / "core"), "r+b", buffering=0) as file:
        for turn in range(60):
            chosen = reads[:12] if turn % 2 else reads  # The first are the headers and the notes.
            places = [
                at + chance.randrange(size) for at, size in chance.choices(chosen, k=chance.choice([3, 30]))
            ]
            for at in places:
                other = sum(chance.choice(reads)) - 8 & -8
                value = chance.choice(
                    [chance.randbytes(1), b"\xff" * 8, bytes(8), content[other : other + 8]]
                )
                os.pwrite(file.fileno(), value, at & -len(value))
            reports += read_or_refuse(file.name) is not None
            for at in places:
                os.pwrite(file.fileno(), content[at & -8 : at + 8], at & -8)
    os.unlink(file.name)
    assert reports > 30
