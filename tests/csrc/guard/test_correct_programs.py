"""A correct program runs as it always does, and is told how much was guarded."""

import importlib.util
import re
import sys

import harness
import pytest

SUMMARY = re.compile(
    r"It guarded ([\d,]+) of ([\d,]+) buffers \(([\d.]+)%\) and [\d,]+ of [\d,]+ small Python"
)


def assert_clean(outcome, stdout=""):
    assert (outcome.returncode, outcome.stdout, outcome.reports) == (0, stdout, []), outcome.stderr
    [(guarded, seen, share)] = SUMMARY.findall(outcome.stderr)
    guarded, seen = int(guarded.replace(",", "")), int(seen.replace(",", ""))
    assert 0 < guarded <= seen
    assert float(share) == pytest.approx(100 * guarded / seen, abs=0.101)
    return guarded, seen


@pytest.mark.parametrize("option", ["--guard-heap", "--guard-heap=before"])
def test_threads_that_share_blocks_while_the_process_forks(guarded, option):
    script = """
        import threading, warnings
        warnings.simplefilter("ignore")
        wrong = []
        work = lambda seed: wrong.append(heap.churn(seed, 10_000))
        threads = [threading.Thread(target=work, args=(seed,)) for seed in range(4)]
        for thread in threads:
            thread.start()
        for seed in range(10):
            if os.fork() == 0:
                os._exit(heap.churn(seed, 100))
            wrong.append(os.wait()[1])
        for thread in threads:
            thread.join()
        print(len(wrong), sum(wrong))
    """
    assert_clean(guarded(script, option=option), "14 0\n")


def test_more_blocks_than_the_kernel_has_mappings_for(guarded):
    outcome = guarded("""
        blocks = []
        for place in range(1000):
            exec("for _ in range(100): blocks.append(heap.make_block(24))")
        with open("/proc/self/maps") as maps:
            print(all(blocks), len(set(blocks)), len(maps.readlines()) < 34_000)
    """)
    guarded_count, seen = assert_clean(outcome, "True 100000 True\n")
    assert guarded_count < 100_000 < seen


def test_requests_that_fail_still_fail(guarded):
    outcome = guarded("""
        print(heap.make_block(-1), heap.make_block(1 << 62), heap.make_with(b"posix_memalign", 24, 8))
        block = heap.make_block(8)
        print(heap.grow_block(block, -1), heap.make_block(0) != heap.make_block(0))
        heap.drop_block(block)
    """)
    assert_clean(outcome, "None None None\nNone True\n")


def test_free_that_is_bound_straight_to_the_c_library(guarded, libraries, tmp_path):
    outcome = guarded(f"""
        import shutil
        heap.free(pointer(heap.make_block(32)))
        deep = ctypes.CDLL(shutil.copy({libraries["heap"]!r}, "./libdeep.so"), os.RTLD_DEEPBIND)
        print(deep.copy_and_drop(b"text"))
    """)
    assert_clean(outcome, "4\n")


def test_libraries_that_come_and_go_while_threads_allocate(guarded, libraries):
    outcome = guarded(f"""
        import _ctypes, shutil, threading
        path = shutil.copy({libraries["heap"]!r}, "./libpassing.so")
        thread = threading.Thread(target=heap.churn, args=(1, 30_000))
        thread.start()
        for _ in range(200):
            library = ctypes.CDLL(path)
            library.copy_and_drop(b"text")
            _ctypes.dlclose(library._handle)
        thread.join()
    """)
    assert_clean(outcome)


def test_small_ctypes_objects_behave_as_ever(guarded):
    outcome = guarded("""
        import copy, pickle
        class Point(ctypes.Structure):
            _fields_ = [("x", ctypes.c_int), ("y", ctypes.c_int)]
        buffer = ctypes.create_string_buffer(b"abc")
        for size in (16, 100):
            ctypes.resize(buffer, size)
            ctypes.memset(ctypes.byref(buffer, 4), 0, size - 4)
        print(buffer.value, pickle.loads(pickle.dumps(Point(1, 2))).y, copy.copy(Point(3, 4)).x)
    """)
    assert_clean(outcome, "b'abc' 2 3\n")


@pytest.mark.parametrize(
    "flags", [(), ("-X", "dev"), ("-X", "tracemalloc"), ("-X", "dev", "-X", "tracemalloc")]
)
def test_pythons_own_allocator_hooks(guarded, flags):
    script = """
        import tracemalloc
        before = [bytearray(size) for size in range(600)], ctypes.create_string_buffer(8)
        tracemalloc.start()
        during = [bytearray(size) for size in range(600)]
        print(tracemalloc.get_traced_memory()[0] > 150_000)
        tracemalloc.stop()
        del before, during
    """
    assert_clean(guarded(script, flags=flags), "True\n")


def test_daemon_threads_that_allocate_while_python_ends(guarded):
    outcome = guarded("""
        import threading
        for seed in range(3):
            threading.Thread(target=heap.churn, args=(seed, 1 << 30), daemon=True).start()
    """)
    assert_clean(outcome)


def test_greenlets(guarded):
    pytest.importorskip("greenlet")
    outcome = guarded("""
        from greenlet import getcurrent, greenlet
        main = getcurrent()
        def descend(depth):
            return sum(map(descend, [depth - 1])) + 1 if depth else main.switch() or 0
        workers = [greenlet(descend) for _ in range(200)]
        for number, worker in enumerate(workers):
            worker.switch(number % 20)
        print(sum(worker.switch() for worker in workers))
    """)
    assert_clean(outcome, "1900\n")


def test_a_limit_on_address_space(python):
    launcher = ["sh", "-c", 'ulimit -v 600000; exec "$@"', "-", *harness.COMMAND, "run", "--guard-heap"]
    script = "kept = [bytearray(5000) for _ in range(20_000)]; print(len(bytearray(200 << 20)) >> 20)"
    assert_clean(python(script, launcher=launcher), "200\n")


def test_children_print_nothing_of_their_own(guarded):
    outcome = guarded("""
        import subprocess
        for command in ([sys.executable, "-c", "pass"], ["sort", "/dev/null"]):
            print(subprocess.run(command, capture_output=True, check=True).stderr)
    """)
    assert_clean(outcome, "b''\nb''\n")


def test_the_summary_stays_out_of_a_file_that_took_the_place_of_stderr(guarded, tmp_path):
    outcome = guarded("os.close(2); assert os.open('data', os.O_WRONLY | os.O_CREAT) == 2")
    assert (outcome.returncode, (tmp_path / "data").read_text()) == (0, "")


def test_no_summary_where_no_text_is_wanted(guarded):
    outcome = guarded("pass", env={"CRASHGUARD_OUTPUT": "none"})
    assert (outcome.returncode, outcome.stderr) == (0, "")


def test_a_library_with_its_own_allocator_is_named(guarded, libraries):
    outcome = guarded(f"import shutil; ctypes.CDLL(shutil.copy({libraries['heap']!r}, './libarrow.so.2100'))")
    assert_clean(outcome)
    assert "ARROW_DEFAULT_MEMORY_POOL=system" in outcome.stderr


def test_a_python_that_is_not_guarded_says_so(guarded):
    outcome = guarded("heap.write_at(heap.make_block(20), 20)", flags=["-S"])
    assert (outcome.returncode, outcome.stderr.count("was not guarded")) == (0, 1)


def test_a_sanitizer_is_refused(cli):
    outcome = cli("run", "--guard-heap", "-c", "pass", env={"LD_PRELOAD": "/nowhere/libasan.so.8"})
    assert outcome.returncode == 2
    assert "cannot run beside the sanitizer" in outcome.stderr


@pytest.mark.parametrize(
    ("needs", "tests"),
    [
        ("numpy", "numpy.lib.tests.test_arraysetops"),
        ("scipy", "scipy.sparse.csgraph.tests.test_spanning_tree"),
    ],
)
def test_slices_of_real_test_suites(tmp_path, needs, tests):
    for name in (needs, "hypothesis"):
        if not importlib.util.find_spec(name):
            pytest.skip(f"{name} is not installed")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--pyargs", tests]
    bare, ours = (
        harness.run([*launcher, *command], tmp_path, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}, timeout=300)
        for launcher in ([], [*harness.COMMAND, "run", "--guard-heap"])
    )
    assert " passed" in bare.stdout
    ours.stdout = ours.stdout.rpartition(" in ")[0]
    assert_clean(ours, bare.stdout.rpartition(" in ")[0])


def test_deeply_nested_containers_are_still_freed_without_recursion(guarded):
    outcome = guarded("""
        for wrap in (lambda inner: [inner], lambda inner: (inner,), lambda inner: {0: inner}):
            nest = None
            for _ in range(200_000):
                nest = wrap(nest)
    """)
    assert (outcome.returncode, outcome.reports) == (0, [])
