"""Freed memory, by its marks."""

import platform

import pytest

pytestmark = pytest.mark.not_for(platform.libc_ver()[0] != "glibc", reason="it reads glibc's free lists")


@pytest.mark.parametrize("size", [64, 4000])
def test_a_handle_that_was_closed(careless, size):
    found = careless(f"""
        node = careless.open_node({size})
        careless.close_node(node)
        careless.read_node(node)
    """)

    assert (found.id, found.level, found.confidence) == ("use-after-free", "cause", "high")
    assert "The PyCapsule `node` still points" in found.text
    assert "`close_node` on it, at app.py:12" in found.text
    assert found.owner.startswith("Your own code")


@pytest.mark.parametrize("field", [0, 1, 2])
def test_a_pointer_that_only_native_code_keeps(careless, field):
    found = careless(f"""
        libc = ctypes.CDLL(None)
        [libc.malloc(392) for _ in range(7)]  # Makes room in the tcache.
        careless.close_node(careless.open_node(392))
        careless.follow_current({field})
    """)

    assert (found.id, found.confidence) == ("use-after-free", "high")
    assert "careless.so" in found.owner


def test_a_handle_that_is_closed_twice(careless):
    found = careless("""
        node = careless.open_node(4000)
        careless.close_node(node)
        careless.close_node(node)
    """)

    assert (found.ids, found.level) == (["heap-corruption"], "cause")
    assert "`node` was freed twice" in found.text


def test_an_array_over_closed_shared_memory_is_not_numpys_bug(diagnose):
    found = diagnose("""
        import numpy
        def load():
            block = mmap.mmap(-1, 1 << 20)
            view = numpy.ndarray(1000, buffer=block)
            block.close()
            return view
        scores = load()
        scores.sum()
    """)

    assert (found.id, found.confidence) == ("use-after-free", "high")
    assert "the ndarray `scores`, whose mmap had been closed" in found.text
    assert found.owner.startswith("Your own code")


def test_a_view_of_an_array_that_was_resized(diagnose):
    found = diagnose("""
        import numpy
        whole = numpy.ones(1 << 23)
        tail = whole[-1000:]
        whole.resize(10, refcheck=False)
        tail.sum()
    """)

    assert (found.id, found.confidence) == ("use-after-free", "high")
    assert "`resize` on it, at app.py:12" in found.text
    assert found.owner.startswith("Your own code")


def test_under_the_guard_numpy_is_not_blamed_for_what_the_program_freed(cli, write):
    write(
        "app.py",
        """\
        import numpy
        whole = numpy.ones(5000)
        tail = whole[-9:]
        whole.resize(90000, refcheck=False)
        tail.sum()
    """,
    )
    assert cli("run", "--guard-heap", "app.py").report["findings"][0]["id"] == "use-after-free"
    assert "Your own code let the memory go in app.py:4" in cli("issue").stdout


@pytest.mark.parametrize("shape", ["shape=(1 << 28,)", "shape=(2,), strides=(1 << 33,)"])
def test_a_view_that_reaches_too_far_has_not_been_freed(diagnose, shape):
    found = diagnose(f"""
        import numpy
        numpy.ones(1 << 22).sum()
        view = numpy.lib.stride_tricks.as_strided(numpy.ones(1 << 20), {shape})
        view.sum()
    """)

    assert found.ids == ["invalid-address"]


def test_a_handle_from_an_earlier_line_is_no_evidence(diagnose):
    found = diagnose("""
        import _ctypes
        def main():
            plugin, read_at = load("throwing"), c.read_at
            _ctypes.dlclose(plugin._handle)
            read_at(c_void_p(1 << 30))
        main()
    """)

    assert "use-after-free" not in found.ids
