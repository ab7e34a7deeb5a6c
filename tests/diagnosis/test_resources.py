"""A stack or an address space that runs out, and a heap that is damaged."""

import platform

import harness
import pytest

on_glibc = pytest.mark.not_for(platform.libc_ver()[0] != "glibc", reason="it rests on glibc's checks")

SMALL_STACK = "ulimit -S -s 1024"


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("c.descend(9000)", "recursion through descend in libfaults.so"),
        ("c.use_large_frame(c_size_t(20 << 20))", "One frame alone takes 20 MiB"),
    ],
)
def test_stack_overflow_and_its_cure(diagnose, script, call, words):
    found = diagnose(call, SMALL_STACK)

    assert (found.ids, found.confidence) == (["stack-overflow"], "high")
    assert words in found.text
    assert script(call, found.quoted("ulimit")).returncode == 0


@on_glibc
def test_stack_overflow_on_a_native_thread_and_its_cure(diagnose, script):
    found = diagnose("c.descend_in_pthread(9000)", SMALL_STACK, wrapped=True)

    assert "This thread's stack holds 1 MiB" in found.text
    assert script("c.descend_in_pthread(9000)", found.quoted("ulimit")).returncode == 0


def test_stack_overflow_on_a_python_thread_and_its_cure(diagnose, script):
    text = "{}; threading.Thread(target=c.descend, args=(2500,)).start()"
    found = diagnose(text.format("threading.stack_size(256 << 10)"))

    assert "This thread's stack holds 256 KiB" in found.text
    assert script(text.format(found.quoted("threading"))).returncode == 0


@on_glibc
def test_stack_overflow_on_an_openmp_thread_and_its_cure(diagnose, script, libraries, tmp_path):
    (tmp_path / "team.c").write_text("""
        int descend(int), omp_get_thread_num(void);
        void run(void) { _Pragma("omp parallel num_threads(2)") descend(omp_get_thread_num() * 2500); }
    """)
    harness.compile_library(
        tmp_path / "team.c", tmp_path / "libteam.so", "-fopenmp", libraries / "libfaults.so"
    )
    call = "ctypes.CDLL('./libteam.so').run()"

    found = diagnose(call, "export OMP_STACKSIZE=256K", wrapped=True)

    assert script(call, f"export {found.quoted('OMP_STACKSIZE')}").returncode == 0


def test_stack_that_ends_inside_malloc_is_no_heap_corruption(diagnose):
    assert diagnose("c.descend_allocating(-1)", SMALL_STACK).ids == ["stack-overflow"]


def test_recursion_through_python_is_named(diagnose):
    found = diagnose(
        """
        sys.setrecursionlimit(1 << 30)
        @ctypes.CFUNCTYPE(ctypes.c_int)
        def visit(): return c.use_large_frame(c_size_t(64 << 10)) + c.call(visit)
        c.call(visit)
        """,
        "ulimit -S -s 256",
    )

    assert found.ids == ["stack-overflow"]
    assert "visit" in found.text


@pytest.mark.parametrize(
    ("call", "confidence"),
    [
        ("load('throwing').allocate", "high"),
        ("load('throwing_stripped').allocate", "high"),
        ("c.use_allocation", "medium"),
    ],
)
def test_failed_allocation_and_its_cure(diagnose, script, call, confidence):
    text, limit = f"{call}(c_size_t(1 << 30))", "ulimit -S -v 500000"
    found = diagnose(text, limit)

    assert (found.id, found.confidence) == ("out-of-memory", confidence)
    assert "RLIMIT_AS" in found.text
    assert script(text, f"{limit} && {found.quoted('ulimit')}").returncode == 0


def test_an_absurd_size_with_no_limit_is_only_a_symptom(diagnose):
    found = diagnose("c.use_allocation(c_size_t(sys.maxsize))")

    assert (found.id, found.level) == ("out-of-memory", "symptom")


def test_failed_allocation_that_was_handled_is_no_cause(diagnose):
    found = diagnose("""
        read_at = c.read_at
        try: bytearray(1 << (8 * ctypes.sizeof(c_size_t) - 2))
        except MemoryError: read_at(None)
    """)

    assert found.ids == ["null-dereference"]


@on_glibc
@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("free_twice(40)", "in the heap"),
        ("free_twice(4000)", "in the heap"),
        ("free_stack()", "stack"),
        ("free_at(c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(mmap.mmap(-1, 99))) + 16))", "mapped"),
        ("overrun_then_free()", "victim"),
    ],
)
def test_heap_corruption(diagnose, call, words):
    found = diagnose(f"c.{call}")

    assert found.ids == ["heap-corruption"]
    assert "in libfaults.so called free" in found.text
    assert "The allocator in use is glibc" in found.text
    assert words in found.text or platform.machine() != "x86_64"
    assert found.level == "symptom"


def test_damage_to_pythons_own_heap(diagnose):
    found = diagnose("""
        things = [bytes(300) for _ in range(9)]
        address = id(things.pop(4))
        c_size_t.from_address(address).value = 0x10
        things += [bytes(300) for _ in range(9000)]
    """)

    assert found.id in ("heap-corruption", "null-dereference")  # The allocator may be inlined and nameless.
    assert found.level == "symptom"
