"""Each experiment finds its cause in a real program."""

import shutil
import sys
import zipfile

import harness
import pytest

THREADS = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(4) as pool:
    list(pool.map(lambda _: {call}(), range(40)))
"""


def settled(outcome, id):
    """The leading finding, and the line that cures."""
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    report = outcome.report
    finding = report["findings"][0]
    assert (finding["id"], finding["level"]) == (id, "cause"), outcome.stdout
    assert "crashguard why" not in outcome.stdout
    return finding, report["cure"] and report["cure"]["command"]


def test_the_guarded_heap_names_the_guilty_line(why):
    finding, cure = settled(why("native.overrun(b'')"), "heap-overflow")
    assert "overrun in flawed.so" in finding["summary"]
    assert "app.py:6" in finding["evidence"][0]
    assert cure is None


def test_the_guarded_heap_finds_damage_that_does_not_show(why):
    outcome = why("native.overrun(b'UNSET')")
    finding, _ = settled(outcome, "heap-overflow")
    assert "no harm showed" in finding["evidence"][-1]


def test_the_debug_allocator_sees_what_is_not_guarded(why):
    script = """
        api = ctypes.pythonapi
        api.PyMem_Malloc.restype = ctypes.c_void_p
        block = ctypes.c_void_p(api.PyMem_Malloc(20))
        ctypes.memset(block, 1, 21)
        api.PyMem_Free(block)
        ctypes.string_at(1 << 30)
    """
    finding, _ = settled(why(script, "-X", "tracemalloc"), "heap-overflow")
    assert "app.py:11" in finding["evidence"][0]


@pytest.mark.parametrize("call", ["native.tokenize", "__import__('flawed').tokenize"])
def test_one_thread_at_a_time(why, call):
    outcome = why(THREADS.format(call=call))
    _, cure = settled(outcome, "concurrent-use")
    assert "Lock" in cure
    assert "one thread at a time in flawed" in outcome.stdout


def test_native_pools_are_narrowed_to_one_variable(why):
    _, cure = settled(why("native.run_pool()"), "environment-setting")
    assert cure == "OMP_NUM_THREADS=1 python app.py"


def test_spawn_cures_a_hang_after_fork(why):
    script = """
        import multiprocessing, threading
        lock = threading.Lock()
        def work():
            lock.acquire()
        if __name__ == "__main__":
            lock.acquire()
            worker = multiprocessing.get_context("fork").Process(target=work)
            worker.start()
            worker.join()
    """
    outcome = why(script, "--hang", "1")
    _, cure = settled(outcome, "after-fork")
    assert (outcome.report["kind"], cure) == ("hang", 'multiprocessing.set_start_method("spawn")')


def test_a_larger_stack_for_a_recursion_that_ends(why):
    script = """
        import threading
        threading.stack_size(1 << 18)
        threading.Thread(target=lambda: native.nest(200)).start()
    """
    assert settled(why(script), "stack-overflow")[1] == f"threading.stack_size({64 << 20})"


def test_a_recursion_without_end_gets_no_cure(why):
    finding, cure = settled(why("native.nest(-1)"), "stack-overflow")
    assert "no end" in finding["evidence"][0]
    assert cure is None


def test_the_collector_off(why):
    script = """
        import gc
        class Device:
            def __del__(self):
                native.close_device()
        device = Device()
        device.itself, device = device, None
        gc.collect()
        native.use_device()
    """
    outcome = why(script)
    assert settled(outcome, "use-after-free")[1] == "import gc; gc.disable()"
    assert "gc.collect" in outcome.report["cure"]["summary"]


def test_leaving_without_finalization(why):
    assert "os._exit(0)" in settled(why("native.register_teardown()"), "during-shutdown")[1]


def test_import_order_is_narrowed_to_the_pair(why, tmp_path, flawed_library):
    uses = {"audio": "", "closer": "native.close_device()", "user": "native.use_device()", "video": ""}
    for name, use in uses.items():
        shutil.copy(flawed_library, tmp_path / f"lib{name}.so")
        loads = f"import ctypes\nctypes.CDLL('./lib{name}.so')\nnative = ctypes.CDLL('./flawed.so')\n"
        (tmp_path / f"{name}.py").write_text(loads + use)
    finding, cure = settled(why("import audio, closer, video, user"), "import-order")
    assert (finding["summary"], cure) == (
        "The program fails when closer is imported before user.",
        "import user",
    )


def test_a_variable_set_as_the_finding_advises(why, tmp_path):
    (tmp_path / "empty.c").touch()
    harness.compile_library(tmp_path / "empty.c", tmp_path / "vendor" / "libneeded.so")
    flags = (f"-L{tmp_path}/vendor", "-Wl,--no-as-needed", "-lneeded")
    harness.compile_library(tmp_path / "empty.c", tmp_path / "libneedy.so", *flags)
    outcome = why("ctypes.CDLL('./libneedy.so')")
    assert settled(outcome, "environment-setting")[1].startswith(f"LD_LIBRARY_PATH={tmp_path}/vendor")
    assert outcome.report["findings"][1]["id"] == "missing-library"


def test_a_secret_variable_is_named_and_its_value_is_not(why):
    """The program needs one of its neighbours, and quotes the value as it dies."""
    env = {"A_NEEDED": "1", "B": "1", "VENDOR_SEAT": "q7Zp0-Lw93xKe2", "Z": "1"}
    outcome = why("os.environ['A_NEEDED']; native.crash_if_set(b'VENDOR_SEAT')", env=env)
    assert settled(outcome, "environment-setting")[1] == "env -u VENDOR_SEAT python app.py"
    assert "[removed]" in outcome.report["message"]
    assert "q7Zp0" not in outcome.stdout + outcome.stderr + str(outcome.report)


def test_numbas_bounds_checks(why, tmp_path, flawed_library):
    """Numba takes seconds to start, so a library of its name stands in."""
    (tmp_path / "numba").mkdir()
    shutil.copy(flawed_library, tmp_path / "numba" / "_dispatcher.so")
    script = """
        ctypes.CDLL("./numba/_dispatcher.so")
        if os.environ.get("NUMBA_BOUNDSCHECK"):
            raise IndexError("index is out of bounds")
        ctypes.string_at(1 << 30)
    """
    finding, cure = settled(why(script), "heap-overflow")
    assert ("NUMBA_BOUNDSCHECK=1 python app.py" in finding["advice"], cure) == (True, None)


def make_wheel(folder, version, library, is_broken):
    info = f"gadget-{version}.dist-info"
    files = {
        "gadget/libgadget.so": library.read_bytes(),
        "gadget/__init__.py": "import ctypes\nnative = ctypes.CDLL(__path__[0] + '/libgadget.so')\n"
        f"use = native.{'crash' if is_broken else 'use_device'}",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: gadget\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(path := folder / f"gadget-{version}-py3-none-any.whl", "w") as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
    return path


@pytest.mark.parametrize(
    ("broken", "good", "edge"),
    [("1.2 1.3", "1.4", "first later"), ("1.2 1.3 1.4 1.10", "1.1", "last earlier")],
)
def test_releases_are_bisected(why, tmp_path, flawed_library, broken, good, edge):
    (wheels := tmp_path / "wheels").mkdir()
    for version in ("1.1", "1.2", "1.3", "1.4", "1.10"):
        make_wheel(wheels, version, flawed_library, version in broken.split())
    with zipfile.ZipFile(wheels / "gadget-1.2-py3-none-any.whl") as installed:
        installed.extractall(packages := tmp_path / "site-packages")
    env = {
        "PYTHONPATH": packages,
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": wheels,
        "PIP_CONFIG_FILE": "/dev/null",
    }
    outcome = why("import gadget; gadget.use()", "--try-versions", env=env)
    finding, cure = settled(outcome, "fixed-in-version")
    assert cure == f"python -m pip install gadget=={good}"
    assert edge in finding["evidence"][1]
    assert sorted(path.name for path in packages.iterdir()) == ["gadget", "gadget-1.2.dist-info"]
    assert harness.run([sys.executable, "-c", "import gadget"], tmp_path).returncode == 1
