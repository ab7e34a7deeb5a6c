"""Reads, writes and calls through bad pointers."""

import platform
import struct

import pytest

on_x86 = pytest.mark.not_for(platform.machine() != "x86_64", reason="it rests on x86-64")
on_glibc = pytest.mark.not_for(platform.libc_ver()[0] != "glibc", reason="musl unloads nothing")
on_64_bits = pytest.mark.not_for(struct.calcsize("P") != 8, reason="pointers fit an int here")

TWO_PAGES = """
    libc = ctypes.CDLL(None)
    pages = mmap.mmap(-1, 2 * mmap.PAGESIZE, mmap.MAP_PRIVATE)
    second = c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(pages)) + mmap.PAGESIZE)
"""


@pytest.mark.parametrize(
    ("call", "expected", "words"),
    [
        ("c.write_at(c_void_p(24))", ["null-dereference"], "write_at in libfaults.so wrote through a null"),
        ("c.length_of(None)", ["null-dereference"], "length_of in libfaults.so made a call that read"),
        ("c.free_table(None)", ["null-dereference"], "free_table in libfaults.so read"),
        ("ctypes.string_at(0)", ["null-dereference"], "null pointer"),
        ("ctypes.CDLL(None).atoi(None)", ["null-dereference"], "libc"),
        ("c.read_at(c_void_p(0xDEADBEEF))", ["invalid-address"], "read from 0xdeadbeef"),
        ("c.call(None)", ["bad-call"], "call in libfaults.so called a null function pointer"),
        ("c.call(c_void_p(0x41414141))", ["bad-call"], "Nothing is mapped there"),
        ("c.call(ctypes.create_string_buffer(5000))", ["bad-call"], "mapped rw-p"),
        pytest.param("c.read_at(c_void_p(0x6867666564636261))", ["invalid-address"], "text", marks=on_x86),
        pytest.param("c.call(c_void_p(0x6867666564636261))", ["bad-call"], "0x686766656463", marks=on_x86),
        pytest.param("c.load_aligned(c_void_p(id(c) + 4))", ["invalid-address"], "not aligned", marks=on_x86),
        pytest.param("c.smash(65)", ["smashed-stack"], "of smash in libfaults.so", marks=on_x86),
        pytest.param("c.smash(0)", ["smashed-stack"], "returned to 0x0", marks=on_x86),
    ],
)
def test_each_kind_gets_one_finding(diagnose, call, expected, words):
    found = diagnose(call)

    assert found.ids == expected
    assert words in found.text


@pytest.mark.parametrize(
    ("change", "words"),
    [("munmap(second, 1)", "where nothing is mapped"), ("mprotect(second, 1, 0)", "allows no access")],
)
def test_access_just_past_a_mapping(diagnose, change, words):
    found = diagnose(f"{TWO_PAGES}\n    libc.{change}; c.write_at(second)")

    assert found.ids == ["invalid-address"]
    assert words in found.text
    assert "the first byte past the end" in found.text
    assert found.level == "symptom"


@on_glibc
def test_return_into_an_unloaded_library_is_no_smashed_stack(diagnose):
    found = diagnose(
        "import _ctypes; c.start_napping(); time.sleep(0.1); _ctypes.dlclose(c._handle); time.sleep(30)"
    )

    assert found.ids == ["bad-call"]
    assert "unloaded" in found.text
    assert "--trace-loader" in found.advice


def test_write_to_a_read_only_array_and_its_cure(diagnose, script):
    text = """
        import numpy
        numpy.save("images.npy", numpy.ones(9))
        images = numpy.load("images.npy", {})
        c.write_at(c_void_p(images.ctypes.data))
    """
    found = diagnose(text.format("mmap_mode='r'"))

    assert found.ids == ["read-only-write"]
    assert "offset 128 of" in found.text
    assert "images.npy" in found.text
    assert script(text.format(found.quoted("mmap_mode"))).returncode == 0


@on_64_bits
def test_truncated_pointer_and_its_cure(diagnose, script):
    use = "f, g = c.open_session, c.read_at; {}; g(f())"
    found = diagnose(use.format("pass"))

    assert found.ids == ["truncated-pointer"]
    assert "ends in the same 32 bits" in found.text
    assert script(use.format(f"{found.quoted('f.restype')}; {found.quoted('g.argtypes')}")).returncode == 0


@on_64_bits
def test_truncated_pointer_given_to_free_is_no_heap_corruption(diagnose):
    assert diagnose("libc = ctypes.CDLL(None); libc.free(libc.malloc(1 << 20))").ids == ["truncated-pointer"]


CALLBACKS = {
    "ctypes": "make = lambda: ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(lambda event: {})\n"
    "give = c.set_listener",
    "cffi": "import cffi; ffi = cffi.FFI(); make = lambda: ffi.callback('int(int)', lambda event: {})\n"
    "give = lambda callback: c.set_listener(c_void_p(int(ffi.cast('uintptr_t', callback))))",
}


@pytest.mark.parametrize("maker", CALLBACKS)
@pytest.mark.parametrize("reuse", ["pass", "junk = [b'x' * n for n in range(500) for _ in range(99)]"])
def test_freed_callback(diagnose, maker, reuse):
    found = diagnose(
        f"{CALLBACKS[maker].format(0)}\nimport gc; give(make()); gc.collect(); {reuse}\nc.notify()"
    )

    assert found.id == "dead-callback"
    assert f"called a {maker} callback" in found.text


@pytest.mark.parametrize("maker", CALLBACKS)
def test_crash_inside_a_callback_that_is_kept(diagnose, maker):
    found = diagnose(f"{CALLBACKS[maker].format('c.read_at(None)')}\nkept = make(); give(kept); c.notify()")

    assert found.ids == ["null-dereference"]


def test_bad_argument_to_a_callback_that_is_kept(diagnose):
    found = diagnose(
        "kept = ctypes.CFUNCTYPE(None, ctypes.c_char_p)(print); c.set_listener(kept); c.notify()"
    )

    assert found.ids == ["null-dereference"]


@pytest.mark.parametrize("file", ["open('scores.bin', 'w+b')", "tempfile.TemporaryFile(dir='.')"])
def test_mapped_file_that_was_cut(diagnose, file):
    found = diagnose(f"""
        import tempfile
        file = {file}
        file.truncate(1 << 20)
        view = mmap.mmap(file.fileno(), 0)
        file.truncate(10)
        view[1 << 19]
    """)

    assert (found.ids, found.confidence) == (["mapped-file-truncated"], "high")
    assert "offset 524,288" in found.text
    assert "holds 10 bytes" in found.text


def test_mapped_file_that_was_saved_again_and_its_cure(diagnose, script):
    text = """
        import numpy
        numpy.save("samples.npy", numpy.ones(200_000))
        samples = numpy.load("samples.npy", mmap_mode="r")
        {}
        samples.sum()
    """
    found = diagnose(text.format("numpy.save('samples.npy', [1])"))

    assert "samples.npy is mapped into memory" in found.text
    cure = f"numpy.save('new.npy', [1]); {found.quoted('os.')}('new.npy', 'samples.npy')"
    assert script(text.format(cure)).returncode == 0
