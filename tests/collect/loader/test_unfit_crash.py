"""An extension for another NumPy or Python that loads, and crashes. Being old is not enough."""

import sys

import pytest

# As pybind11 did before 2.12. Slot 82 was PyArray_CopyInto.
TOP = "static void **api; void (*volatile hook)(int);"
START = """
    PyObject *numpy = PyImport_ImportModule("{}");
    api = PyCapsule_GetPointer(PyObject_GetAttrString(numpy, "_ARRAY_API"), NULL);
    PyModule_AddStringConstant(made, "internals", "__pybind11_internals_v4__")
"""
OLD, NEW = START.format("numpy.core.multiarray"), START.format("numpy._core.multiarray")
COPY = "((int (*)(PyObject *, PyObject *))api[82])(argument, argument)"
SCRIPT = "import numpy, solver; solver.call(numpy.zeros(3))"
NULL_READ = "return PyLong_FromLong(*(volatile int *)8)"


def test_old_pybind11_calls_what_numpy_2_took_out(extension, distribution, installed, diagnosis):
    numpy = pytest.importorskip("numpy")
    extension("site-packages/geo/solver.so", OLD, COPY, TOP, flags=["-s"])

    outcome = installed(
        SCRIPT.replace("numpy, solver", "numpy, geo.solver as solver"), distribution("geo", "0.2")
    )

    found = diagnosis(outcome)
    assert (found.id, found.confidence) == ("abi-mismatch", "high")
    assert found.summary == f"geo 0.2 was built for NumPy 1, and cannot run with numpy {numpy.__version__}."
    assert "pybind11 older than 2.12" in found.evidence
    assert found.commands[0][-1] == "geo>0.2"


def test_refused_c_api_is_used_all_the_same(extension, installed, diagnosis):
    pytest.importorskip("numpy")
    start = START.format("numpy.core._multiarray_umath") + "; PyErr_Clear()"
    extension("solver.so", start, COPY, TOP)

    found = diagnosis(installed(SCRIPT))

    assert (found.id, found.confidence) == ("abi-mismatch", "medium")
    assert "Build solver.so again with NumPy 2" in found.advice


@pytest.mark.parametrize(
    ("start", "call", "confidences"),
    [(OLD, NULL_READ, []), (OLD, "abort()", []), (OLD, "hook(1)", ["low"]), (NEW, COPY, [])],
    ids=["null read", "abort", "own callback", "built for NumPy 2"],
)
def test_crash_that_the_build_does_not_explain(
    extension, installed, loader_findings, start, call, confidences
):
    pytest.importorskip("numpy")
    extension("solver.so", start, call, TOP)

    assert [each["confidence"] for each in loader_findings(installed(SCRIPT))] == confidences


def test_extension_that_is_linked_under_another_name(extension, installed, diagnosis, tmp_path):
    (tmp_path / "solver.so").symlink_to(extension("solver.cpython-38-x86_64-linux-gnu.so", NULL_READ))

    found = diagnosis(installed("import solver"))

    assert (found.id, found.confidence) == ("abi-mismatch", "high")
    assert f"was built for Python 3.8, and this is Python 3.{sys.version_info[1]}" in found.summary


def test_extension_that_brings_another_libpython(build, extension, installed, diagnosis, tmp_path):
    other = build("libpython3.8.so.1.0", "int _PyGone_Get(int *state) { return *state; }")
    extension("solver.so", "_PyGone_Get(0)", top="int _PyGone_Get(int *);", flags=[other])

    found = diagnosis(installed("import solver", {"LD_LIBRARY_PATH": tmp_path}))

    assert found.id == "abi-mismatch"
    assert "linked to libpython3.8" in found.evidence


@pytest.mark.parametrize(("abi", "ids"), [("cp38", ["abi-mismatch"]), ("abi3", [])])
def test_wheel_for_another_python(extension, distribution, installed, loader_findings, abi, ids):
    extension("site-packages/geo/solver.so", NULL_READ)
    env = distribution("geo", "0.2", tag=f"cp38-{abi}-manylinux2014_x86_64")

    assert [each["id"] for each in loader_findings(installed("import geo.solver", env))] == ids
