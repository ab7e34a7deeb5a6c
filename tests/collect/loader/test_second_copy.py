"""Two copies of any library are a cause only if one was handed the other's work."""

import pytest

# The second version has put a number where the first has a pointer.
TREE = """
    #include <stdlib.h>
    #include <string.h>
    #define API __attribute__((noipa))
    struct tree { const char *kind; EXTRA int *values; long count; };
    API struct tree *tree_new(void) {
        struct tree *made = calloc(1, 64);
        memset(made, 0x11, 64);
        made->kind = "oak";
        made->values = calloc(1, 4);
        return made;
    }
    API int tree_first(struct tree *tree) { return tree->values[0] MORE; }
    API int tree_read(int *p) { return *p; }
    API int tree_visit(int (*visit)(void)) { return visit() + 1; }
"""
ONE = TREE.replace("EXTRA", "").replace("MORE", "")
TWO = TREE.replace("EXTRA", "long flags;").replace("MORE", "* tree->count")
LOAD = """
a, b = ctypes.CDLL('./a.libs/libtree-1a2b3c4d.so.1'), ctypes.CDLL('./b.libs/libtree-5e6f7a8b.so.2')
a.tree_new.restype = b.tree_new.restype = P = ctypes.c_void_p
"""
WRAP = 'return PyCapsule_New(tree_new(), "tree", NULL)'
UNWRAP = 'return PyLong_FromLong(tree_first(PyCapsule_GetPointer(argument, "tree")))'


@pytest.fixture
def bundled(build):
    return build("a.libs/libtree-1a2b3c4d.so.1", ONE), build("b.libs/libtree-5e6f7a8b.so.2", TWO)


def test_object_of_one_copy_in_the_other(bundled, installed, diagnosis):
    found = diagnosis(installed(LOAD + "b.tree_first(P(a.tree_new()))"))

    assert (found.id, found.confidence) == ("duplicate-runtime", "high")
    assert "two copies of libtree" in found.summary
    assert "libtree-1a2b3c4d.so.1 also defines tree_first" in found.evidence


def test_hidden_copy_in_an_extension(bundled, extension, distribution, installed, diagnosis):
    extension("site-packages/maker/core.so", call=WRAP, top=ONE, flags=["-fvisibility=hidden"])
    extension("site-packages/user/core.so", call=UNWRAP, top="int tree_first(void *);", flags=bundled[1:])
    distribution("maker", "5.1")
    env = distribution("user", "1.3") | {"LD_LIBRARY_PATH": bundled[1].parent}

    found = diagnosis(installed("import maker.core, user.core; user.core.call(maker.core.call(0))", env))

    assert (found.id, found.confidence) == ("duplicate-runtime", "high")
    assert "core.so (maker 5.1)" in found.summary
    assert "built into core.so" in found.evidence
    assert "(user 1.3)" in found.evidence
    assert found.commands[0][-3:] == ["--no-binary", "maker", "maker==5.1"]


def test_both_copies_on_the_stack(bundled, installed, diagnosis):
    found = diagnosis(installed(LOAD + "a.tree_visit(b.tree_first)"))

    assert found.id == "duplicate-runtime"


def test_namesake_that_leads_to_the_other_copy(build, installed, diagnosis):
    """As with h5py and netCDF4, whose wheels had one libhdf5_hl and different builds of libhdf5."""
    origin = "-Wl,-rpath,$ORIGIN"
    for folder, source in (("a", ONE), ("b", TWO)):
        tree = build(f"{folder}/libtree-{folder * 8}.so", source)
        high = build(
            f"{folder}/libhigh.so",
            "int tree_read(long); int high(long id) { return tree_read(id); }",
            tree,
            origin,
        )
    build("b/libnet.so", "int high(long); int net(void) { return high(1 << 20); }", high, tree, origin)

    found = diagnosis(installed("ctypes.CDLL('a/libhigh.so'); ctypes.CDLL('b/libnet.so').net()"))

    assert (found.id, found.confidence) == ("duplicate-runtime", "medium")
    assert "libnet.so is linked to libtree-bbbbbbbb.so" in found.evidence


@pytest.mark.parametrize(
    ("other_name", "reports"), [("libhdf5_hl-11111111.so", 1), ("libhdf5_hl-22222222.so", 0)]
)
def test_error_of_a_library_whose_copies_are_mixed(build, installed, other_name, reports):
    for folder, name in (("a", "libhdf5_hl-11111111.so"), ("b", other_name)):
        low = build(f"{folder}/libhdf5-{folder * 8}.so", "")
        high = build(f"{folder}/{name}", "", low, "-Wl,-rpath,$ORIGIN")
        build(f"{folder}/lib{folder}.so", "", high, low, "-Wl,-rpath,$ORIGIN")

    outcome = installed(
        "ctypes.CDLL('a/liba.so'); ctypes.CDLL('b/libb.so'); raise OSError(-101, 'NetCDF: HDF error')"
    )

    assert outcome.returncode == 1
    assert [report["findings"][0]["id"] for report in outcome.reports] == ["duplicate-runtime"] * reports


@pytest.mark.parametrize(
    "call",
    [
        "b.tree_read(None)",
        "t = P(a.tree_new()); a.tree_first(t, t, t, t, t, t); b.tree_read(None)",
        "t = P(a.tree_new()); u = P(b.tree_new()); ctypes.memset(u.value + 16, 0, 8); b.tree_first(u)",
    ],
    ids=["unused", "used before", "own object"],
)
def test_crash_in_one_of_two_copies(bundled, installed, loader_findings, call):
    assert loader_findings(installed(LOAD + call)) == []


def test_object_of_another_library(bundled, build, installed, loader_findings):
    build("libbush.so", ONE.replace("tree_", "bush_"))
    script = "c = ctypes.CDLL('./libbush.so'); c.bush_new.restype = P; b.tree_first(P(c.bush_new()))"

    assert loader_findings(installed(LOAD + script)) == []


def test_front_end_with_the_same_names(bundled, build, installed, loader_findings):
    source = "int (*real)(int *); int tree_read(int *p) { return real(p) + 1; } void tree_new(void) {}"
    build("libfront.so", source)
    script = """
front = ctypes.CDLL('./libfront.so')
P.in_dll(front, 'real').value = ctypes.cast(b.tree_read, P).value
front.tree_read(None)
"""

    assert loader_findings(installed(LOAD + script)) == []
