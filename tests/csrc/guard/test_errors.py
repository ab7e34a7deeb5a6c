"""Each error stops the program at the guilty function and line."""

import importlib.util
import signal
import sysconfig

import harness
import pytest

needs_scipy = pytest.mark.skipif(not importlib.util.find_spec("scipy"), reason="SciPy is not installed")
needs_gil = pytest.mark.not_for(
    bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
    reason="a free-threaded Python's objects are not guarded",
)
MEGABYTES_16 = 16 << 20


def caught(outcome, id, number=signal.SIGSEGV):
    """The finding, and its stacks by their first word beside the crashed thread's."""
    assert outcome.returncode == -number, outcome.stderr
    report = outcome.report
    finding = report["findings"][0]
    assert (finding["id"], finding["confidence"], report["problems"]) == (id, "high", [])
    stacks = {stack["title"].split()[0]: stack["frames"] for stack in finding["stacks"]}
    stacks["Crashed"] = harness.crashed_thread(report)["frames"]
    assert not [f for s in stacks.values() for f in s if "libcrashguard" in (f.get("library") or "")]
    return finding, stacks


def assert_at(frames, function, source):
    """The native function lies inside the script's innermost line, which holds the source text."""
    index = next(i for i, f in enumerate(frames) if f["kind"] == "python" and f["file"].endswith("app.py"))
    assert source in frames[index]["source"]
    assert function is None or harness.in_order(frames[:index], function), frames[:index]


@needs_scipy
@pytest.mark.parametrize(
    ("size", "function", "words"),
    [(16, "write_at", "A write"), (4096, "read_at", "A read"), (MEGABYTES_16, "write_at", "A write")],
)
def test_an_access_past_a_block_after_heavy_imports(guarded, size, function, words):
    outcome = guarded(f"""
        import numpy, scipy.linalg, scipy.sparse
        def main():
            block = heap.make_block({size})
            heap.{function}(block, {size - 1})
            heap.{function}(block, {size + 8})
        main()
    """)
    finding, stacks = caught(outcome, "heap-overflow")
    assert finding["summary"] == (
        f"{words} by {function} in libheap.so was 8 bytes past the end of a block of {size:,} bytes."
    )
    assert finding["libraries"][0].endswith("libheap.so")
    assert_at(stacks["Crashed"], function, f"{size + 8})")
    assert_at(stacks["Allocated"], "make_block", "block = heap.make_block")
    assert harness.in_order(stacks["Allocated"], "make_block", "ffi_call", "main", "<module>")
    assert "Allocated by:" in outcome.stderr


@pytest.mark.parametrize("size", [16, MEGABYTES_16])
def test_a_write_before_a_block(guarded, size):
    outcome = guarded(f"heap.write_at(heap.make_block({size}), -4)", option="--guard-heap=before")
    finding, stacks = caught(outcome, "heap-overflow")
    assert f"4 bytes before the start of a block of {size:,} bytes" in finding["summary"]
    assert_at(stacks["Crashed"], "write_at", "heap.write_at")


@pytest.mark.parametrize(
    ("option", "offset", "position", "advice"),
    [
        ("--guard-heap", -4, "4 bytes before the start", "--guard-heap=before"),
        ("--guard-heap", 100, "just past the end", "off-by-one"),
        ("--guard-heap=before", 120, "20 bytes past the end", "crashguard run --guard-heap"),
    ],
)
def test_padding_is_checked_when_the_block_is_freed(guarded, option, offset, position, advice):
    script = f"""
        block = heap.make_block(100)
        heap.write_at(block, {offset})
        heap.drop_block(block)
    """
    finding, stacks = caught(guarded(script, option=option), "heap-overflow", signal.SIGABRT)
    assert f"{position} of a block of 100 bytes" in finding["summary"]
    assert advice in finding["advice"]
    assert finding["libraries"] == []  # The library that freed it is not blamed.
    assert_at(stacks["Crashed"], "drop_block", "heap.drop_block")


@pytest.mark.parametrize("ending", ["pass", "os._exit(0)"])
def test_padding_of_a_block_that_is_never_freed_is_checked_at_exit(guarded, ending):
    outcome = guarded(f"heap.write_at(heap.make_block(100), 101); {ending}")
    finding, stacks = caught(outcome, "heap-overflow", signal.SIGABRT)
    assert "when the program ended" in finding["evidence"][0]
    assert_at(stacks["Allocated"], "make_block", "heap.make_block")


@pytest.mark.parametrize("size", [16, MEGABYTES_16])
def test_use_after_free(guarded, size):
    outcome = guarded(f"""
        block = heap.make_block({size})
        heap.drop_block(block)
        for _ in range(20_000 if {size} == 16 else 3):
            heap.drop_block(heap.make_block({size}))
        heap.read_at(block, 3)
    """)
    finding, stacks = caught(outcome, "use-after-free")
    assert f"3 bytes into a block of {size:,} bytes" in finding["summary"]
    assert_at(stacks["Crashed"], "read_at", "heap.read_at")
    assert_at(stacks["Freed"], "drop_block", "heap.drop_block(block)")
    assert_at(stacks["Allocated"], "make_block", "block = ")


def test_a_pointer_from_before_realloc(guarded):
    outcome = guarded("""
        block = heap.make_block(64)
        heap.grow_block(block, 65)
        heap.write_at(block, 0)
    """)
    assert_at(caught(outcome, "use-after-free")[1]["Freed"], "grow_block", "heap.grow_block")


def test_a_block_that_another_thread_freed(guarded):
    outcome = guarded("block = heap.make_block(64); heap.drop_on_thread(block); heap.read_at(block, 0)")
    finding, stacks = caught(outcome, "use-after-free")
    assert finding["stacks"][0]["title"].startswith("Freed by thread ")
    assert harness.in_order(stacks["Freed"], "drop_block", "drop")
    assert all(frame["kind"] == "native" for frame in stacks["Freed"])


def test_a_double_free_from_two_libraries(guarded):
    outcome = guarded("""
        block = heap.make_block(48)
        heap.drop_block(block)
        other.drop_again(block)
    """)
    finding, stacks = caught(outcome, "invalid-free", signal.SIGABRT)
    assert finding["summary"] == "A block of 48 bytes was freed twice."
    assert [path.rpartition("/")[2] for path in finding["libraries"]] == ["libother.so", "libheap.so"]
    assert_at(stacks["Crashed"], "drop_again", "other.drop_again")
    assert_at(stacks["Freed"], "drop_block", "heap.drop_block")


@pytest.mark.parametrize("call", ["drop_block(block + 32)", "grow_block(block + 32, 8)"])
def test_freeing_a_pointer_into_a_block(guarded, call):
    outcome = guarded(f"block = heap.make_block(1024)\nheap.{call}")
    finding, stacks = caught(outcome, "invalid-free", signal.SIGABRT)
    assert "32 bytes into a block of 1,024 bytes" in finding["summary"]
    assert_at(stacks["Crashed"], call.partition("(")[0], call)


@pytest.mark.parametrize("size", [16, 64, MEGABYTES_16])
def test_memset_past_a_ctypes_buffer(guarded, size):
    outcome = guarded(f"""
        buffer = ctypes.create_string_buffer({size})
        ctypes.memset(buffer, 65, {size + 1})
    """)
    finding, stacks = caught(outcome, "heap-overflow")
    assert f"past the end of a block of {size:,} bytes" in finding["summary"]
    assert_at(stacks["Crashed"], None, "ctypes.memset")
    assert_at(stacks["Allocated"], "create_string_buffer", "buffer = ")


@needs_scipy
def test_an_overrun_in_scipy(guarded):
    outcome = guarded("""
        import numpy, scipy.sparse
        matrix = scipy.sparse.csr_matrix(numpy.eye(50))
        matrix.indices[-1] = 60
        dense = matrix.toarray()
        numpy.ones(1000)
    """)
    finding, stacks = caught(outcome, "heap-overflow")
    assert "80 bytes past the end of a block of 20,000 bytes" in finding["summary"]
    assert "_sparsetools" in finding["libraries"][0]
    assert_at(stacks["Crashed"], "toarray", "dense = matrix.toarray()")
    assert_at(stacks["Allocated"], "_process_toarray_args", "dense = matrix.toarray()")


@needs_scipy
def test_the_example_in_the_docs(python):
    page = (harness.ROOT / "docs" / "heap-corruption.md").read_text()
    script = page.partition("```python\n")[2].partition("```")[0]
    launcher = [*harness.COMMAND, "run", "--guard-heap"]
    finding, stacks = caught(python(script, launcher=launcher), "heap-overflow")
    assert finding["summary"].partition(") was ")[2] in page
    assert_at(stacks["Crashed"], "toarray", "return row.toarray()")
    assert python(script.replace("=201", "=199"), launcher=launcher).returncode == 0


def test_a_small_array_does_not_come_from_numpys_cache(guarded):
    pytest.importorskip("numpy")
    outcome = guarded("""
        import numpy
        numpy.empty(2)
        array = numpy.empty(2)
        address = array.ctypes.data
        del array
        heap.write_at(address, 0)
    """)
    finding, stacks = caught(outcome, "use-after-free")
    assert "a block of 16 bytes" in finding["summary"]
    assert_at(stacks["Allocated"], None, "array = numpy.empty(2)")
    assert_at(stacks["Freed"], None, "del array")


@needs_gil
def test_a_python_object_that_lost_a_reference(guarded):
    outcome = guarded("""
        class Model:
            pass
        def main():
            model = Model()
            decrement = ctypes.PYFUNCTYPE(None, pointer)(("Py_DecRef", ctypes.pythonapi))
            decrement(id(model))
            print(model)
        main()
    """)
    _, stacks = caught(outcome, "use-after-free")
    assert_at(stacks["Allocated"], None, "model = Model()")
    assert_at(stacks["Freed"], None, "decrement(id(model))")


@pytest.mark.parametrize(
    ("function", "alignment"),
    [
        *(("calloc", 16), ("realloc", 16), ("reallocarray", 16), ("aligned_alloc", 64)),
        *(("memalign", 256), ("posix_memalign", 1 << 21), ("valloc", 4096)),
    ],
)
def test_the_whole_family_is_guarded_and_aligned(guarded, function, alignment):
    outcome = guarded(f"""
        block = heap.make_with(b"{function}", {alignment}, 65536)
        assert block % {alignment} == 0
        heap.write_at(block, 65536)
    """)
    assert "just past the end of a block of 65,536 bytes" in caught(outcome, "heap-overflow")[0]["summary"]


def test_cplusplus_new(guarded):
    outcome = guarded("assert other.make_tile() % 256 == 0\nother.overrun_vector(10)")
    finding, stacks = caught(outcome, "heap-overflow")
    assert "a block of 80 bytes" in finding["summary"]
    assert_at(stacks["Allocated"], "operator new", "other.overrun_vector")


def test_malloc_that_is_looked_up_in_the_c_library_itself(guarded):
    outcome = guarded("""
        heap.malloc.restype = pointer
        heap.write_at(heap.malloc(32), 32)
    """)
    assert "a block of 32 bytes" in caught(outcome, "heap-overflow")[0]["summary"]


def test_an_error_after_the_budgets_are_spent(guarded):
    outcome = guarded("""
        kept = [(heap.make_block(32), str(number)) for number in range(100_000)]
        heap.churn(1, 100_000)
        heap.write_at(heap.make_block(32), 32)
    """)
    assert_at(caught(outcome, "heap-overflow")[1]["Allocated"], "make_block", "heap.write_at")


def test_an_error_after_an_import_that_keeps_many_blocks(guarded, tmp_path):
    lines = "kept.append(heap.make_block(32))\n" * 15_000
    (tmp_path / "large.py").write_text(f"from __main__ import heap\nkept = []\n{lines}")
    outcome = guarded("import large\nheap.write_at(heap.make_block(32), 32)")
    assert_at(caught(outcome, "heap-overflow")[1]["Allocated"], "make_block", "heap.write_at")


def test_an_error_in_a_module_that_is_being_imported(guarded, tmp_path):
    pytest.importorskip("numpy")
    (tmp_path / "own.py").write_text(
        "import ctypes, numpy\narray = numpy.empty(8)\nctypes.memset(array.ctypes.data, 0, 65)"
    )
    assert "a block of 64 bytes" in caught(guarded("import own"), "heap-overflow")[0]["summary"]


def test_an_error_in_a_forked_child(guarded):
    outcome = guarded("""
        block = heap.make_block(32)
        if os.fork() == 0:
            heap.write_at(block, 32)
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """)
    assert (outcome.returncode, outcome.stdout) == (0, f"{-signal.SIGSEGV}\n")
    assert outcome.report["findings"][0]["id"] == "heap-overflow"


def test_the_allocating_line_outlives_its_code_object(guarded):
    outcome = guarded("""
        for number in range(300):
            exec(compile("\\n" * number + "block = heap.make_block(32)", f"cell{number:03}", "exec"))
            if number == 250:
                chosen = block
        heap.write_at(chosen, 32)
    """)
    frame = next(f for f in caught(outcome, "heap-overflow")[1]["Allocated"] if f["kind"] == "python")
    assert (frame["file"], frame["line"]) == ("cell250", 251)


def test_a_far_miss_is_not_blamed_on_the_block_that_it_lands_in(guarded):
    outcome = guarded("""
        block, stranger = heap.make_block(32), heap.make_block(64)
        heap.drop_block(stranger)
        heap.write_at(block, stranger - block)
    """)
    finding = outcome.report["findings"][0]
    assert (finding["id"], finding["confidence"]) == ("heap-overflow", "medium")
    assert "a block of 32 bytes" in finding["summary"]


def test_an_access_far_from_any_block_is_not_stated_as_certain(guarded):
    finding = guarded("heap.write_at(heap.make_block(32), 9000)").report["findings"][0]
    assert (finding["id"], finding["confidence"]) == ("heap-overflow", "medium")


@pytest.mark.parametrize(
    "script",
    [
        "heap.read_at(1 << 20, 0)",
        "block = heap.make_with(b'valloc', 0, 65536)\nheap.mprotect(pointer(block), size_t(65536), 0)\n"
        "heap.write_at(block, 0)",
    ],
)
def test_another_crash_is_not_blamed_on_the_heap(guarded, script):
    report = guarded(script).report
    assert not {"heap-overflow", "use-after-free"} & {finding["id"] for finding in report["findings"]}
    assert [problem["step"] for problem in report["problems"]] == ["guarded heap"]
    assert "buffers" in report["problems"][0]["reason"]
    assert not [finding for finding in report["findings"] if "--guard-heap" in (finding["advice"] or "")]


@needs_gil
@pytest.mark.parametrize("made", ["(n, n)", "[n]", "{n: n}", "float(n)"])
def test_an_object_that_would_go_to_a_free_list(guarded, made):
    outcome = guarded(f"""
        n = len(sys.argv)
        owner = {made}
        address = id(owner)
        del owner
        heap.read_at(address, 0)
    """)
    _, stacks = caught(outcome, "use-after-free")
    assert_at(stacks["Freed"], None, "del owner")


def test_a_block_of_pythons_is_given_to_free(guarded):
    outcome = guarded(
        """
        ctypes.pythonapi.PyMem_Malloc.restype = pointer
        heap.drop_block(ctypes.pythonapi.PyMem_Malloc(ctypes.c_size_t(5000)))
        os.write(1, b"large ones pass")
        heap.drop_block(ctypes.pythonapi.PyMem_Malloc(40))
    """,
        option="--guard-only=app",
    )
    finding, stacks = caught(outcome, "invalid-free", signal.SIGABRT)
    assert (outcome.stdout, "PyMem_Free" in finding["advice"]) == ("large ones pass", True)
    assert_at(stacks["Crashed"], "drop_block", "PyMem_Malloc(40)")


@pytest.mark.parametrize(
    ("afterwards", "id"),
    [("while True: heap.churn(0, 0)", "concurrent-use"), ("threading.Event().wait()", "use-after-free")],
)
def test_a_free_on_a_thread_that_is_still_at_work_is_a_race(guarded, afterwards, id):
    outcome = guarded(f"""
        import threading, time
        block, freed = heap.make_block(64), threading.Event()
        def close():
            heap.drop_block(block)
            freed.set()
            {afterwards}
        threading.Thread(target=close, name="closer", daemon=True).start()
        freed.wait()
        time.sleep(0.3)
        heap.read_at(block, 0)
    """)
    finding, stacks = caught(outcome, id)
    assert_at(stacks["Freed"], "drop_block", "heap.drop_block")
    assert ("(closer) it was freed" in finding["evidence"][0]) == (id == "concurrent-use")


@pytest.mark.parametrize("name", ["heap", "other"])
def test_guard_only_spends_all_on_what_is_named(guarded, name):
    """Unaimed, the other library's blocks would use up the room."""
    outcome = guarded(
        """
        kept = [other.make_tile() for _ in range(20_000)]
        kept += [heap.make_block(32) for _ in range(2_000)]
        heap.read_at(kept[-1], 32)
        """,
        option=f"--guard-only={name}",
    )
    if name == "other":
        assert (outcome.returncode, outcome.reports) == (0, [])
    else:
        caught(outcome, "heap-overflow")


def test_guard_only_says_when_the_name_fits_nothing(guarded):
    assert "Check the name" in guarded("heap.make_block(8)", option="--guard-only=hea").stderr
