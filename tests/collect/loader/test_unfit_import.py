"""An extension that loads, and then refuses the NumPy, Python or other package that it meets."""

import json
import sys
import sysconfig

import harness
import pytest

PIP = [sys.executable, "-m", "pip", "install"]
SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
SIZE_CHANGED = (
    "{} size changed, may indicate binary incompatibility. Expected 96 from C header, got 88 from PyObject"
)
# What NumPy 1's `import_array` does.
IMPORT_ARRAY = """
    PyObject *numpy = PyImport_ImportModule("numpy.core._multiarray_umath");
    if (!numpy || !PyObject_GetAttrString(numpy, "_ARRAY_API")) {
        if (numpy) PyErr_SetString(PyExc_AttributeError, "_ARRAY_API not found");
        PyErr_Print();
        PyErr_SetString(PyExc_ImportError, "numpy.core.multiarray failed to import");
        return NULL;
    }
"""


def raising(kind, text, after="sys"):
    return f'PyImport_ImportModule("{after}"); PyErr_SetString(PyExc_{kind}, "{text}"); return NULL'


@pytest.fixture
def numpy():
    return pytest.importorskip("numpy")


@pytest.fixture
def fields(extension, distribution, tmp_path):
    """Install a package whose extension starts as given."""

    def install(start, **metadata):
        extension(f"site-packages/fields/_grid{SUFFIX}", start)
        (tmp_path / "site-packages/fields/__init__.py").write_text("from ._grid import call\n")
        return distribution("field-tools", "1.4.0", "fields", **metadata)

    return install


@pytest.mark.parametrize(
    "start", [IMPORT_ARRAY, raising("ValueError", SIZE_CHANGED.format("numpy.dtype"), after="numpy")]
)
def test_build_for_numpy_1(numpy, fields, installed, diagnosis, start):
    outcome = installed("import fields", fields(start))

    found = diagnosis(outcome)
    assert (outcome.returncode, outcome.report["kind"]) == (1, "loader-error")
    assert (found.id, found.confidence) == ("abi-mismatch", "high")
    assert (
        found.summary
        == f"field-tools 1.4.0 was built for NumPy 1, and cannot run with numpy {numpy.__version__}."
    )
    assert f"fields/_grid{SUFFIX}" in found.evidence
    assert found.commands[0] == [*PIP, "field-tools>1.4.0"]
    assert [each[-1] for each in found.commands[1:]] == ["numpy<2"] * (sys.version_info < (3, 13))


def test_the_extensions_package_is_the_owner(numpy, fields, installed, cli):
    installed("import fields", fields(IMPORT_ARRAY))

    outcome = cli("issue")

    assert "field-tools 1.4.0 was built for another release" in outcome.stdout + outcome.stderr


def test_an_error_that_the_program_catches_writes_nothing(numpy, fields, installed):
    outcome = installed("try: import fields\nexcept ImportError: pass", fields(IMPORT_ARRAY))

    assert "_ARRAY_API not found" in outcome.stderr
    assert (outcome.returncode, outcome.reports) == (0, [])


def test_no_numpy_at_all_is_no_mismatch(fields, installed):
    outcome = installed("import sys; sys.modules['numpy'] = None; import fields", fields(IMPORT_ARRAY))

    assert "failed to import" in outcome.stderr
    assert (outcome.returncode, outcome.reports) == (1, [])


@pytest.mark.parametrize(
    "error",
    [
        f"AssertionError('expected: {SIZE_CHANGED.format('numpy.dtype')}')",
        f"RuntimeWarning('{SIZE_CHANGED.format('numpy.ufunc')}')",
        "RuntimeError('dictionary changed size during iteration')",
        "ModuleNotFoundError(\"No module named 'nowhere'\")",
    ],
)
def test_other_errors_write_nothing(installed, error):
    outcome = installed(f"raise {error}")

    assert (outcome.returncode, outcome.reports) == (1, [])


@pytest.mark.parametrize(
    "script",
    [
        "try: load()\nexcept ImportError as error: raise RuntimeError('no back end') from error",
        "import threading; threading.Thread(target=load).start()",
        "import multiprocessing\nwith multiprocessing.get_context('fork').Pool(1) as pool: pool.apply(load)",
    ],
    ids=["wrapped", "thread", "worker"],
)
def test_error_from_elsewhere(numpy, fields, installed, diagnosis, script):
    outcome = installed(f"def load(): import fields\n{script}", fields(IMPORT_ARRAY))

    assert diagnosis(outcome).summary.startswith("field-tools 1.4.0 was built for NumPy 1")
    assert "load" in harness.functions(harness.crashed_thread(outcome.report)["frames"])


def test_build_for_a_newer_numpy(numpy, fields, installed, diagnosis):
    start = """
        PyImport_ImportModule("numpy._core._multiarray_umath");
        fprintf(stderr, "%s: against NumPy C-API version 0x%x (NumPy 9.1)", "_ARRAY_API", 99);
    """
    env = fields(start + raising("ImportError", "numpy._core.multiarray failed to import"))

    found = diagnosis(installed("import fields", env))

    assert "built for NumPy 9.1 or later" in found.summary
    assert found.commands[0][-1] == "numpy>=9.1"


@pytest.mark.parametrize(
    ("kind", "text", "requires", "wanted"),
    [
        (
            "ValueError",
            SIZE_CHANGED.format("mesh.core.Cell"),
            ["mesh (<3,>=2.1)"],
            ["mesh<3,>=2.1", "field-tools>1.4.0"],
        ),
        (
            "ImportError",
            "mesh.core does not export expected C function area",
            ["mesh>=2.1.0", "mesh<3; extra == 'old'"],
            ["field-tools>1.4.0", "mesh==2.1.0"],
        ),
        (
            "TypeError",
            "C function mesh.core.area has wrong signature (expected int (int), got int (long))",
            [],
            ["field-tools>1.4.0", "mesh>3.0.1"],
        ),
    ],
)
def test_build_for_another_release(fields, distribution, installed, diagnosis, kind, text, requires, wanted):
    distribution("mesh", "3.0.1")

    found = diagnosis(installed("import fields", fields(raising(kind, text), requires=requires)))

    assert found.summary == "field-tools 1.4.0 was built for another release of mesh than mesh 3.0.1."
    assert found.commands == [[*PIP, each] for each in wanted]


def test_missing_symbol_gives_the_command_too(build, extension, distribution, installed, diagnosis):
    mesh = build("site-packages/mesh/libmesh.so", "int mesh_a, mesh_b, mesh_c;")
    extension("site-packages/fields/_grid.so", "mesh_gone()", top="void mesh_gone(void);", flags=[mesh])
    distribution("mesh", "3.0.1")
    env = distribution("fields", "1.4.0", requires=["mesh==2.9.0"]) | {"LD_LIBRARY_PATH": mesh.parent}

    found = diagnosis(installed("import fields._grid", env))

    assert found.id == "missing-symbol"
    assert "(fields 1.4.0)" in found.summary and "(mesh 3.0.1)" in found.summary
    assert found.commands == [[*PIP, "mesh==2.9.0"], [*PIP, "fields>1.4.0"]]


@pytest.mark.parametrize("installer", ["uv", "conda", "url"])
def test_command_fits_the_installer(fields, distribution, installed, diagnosis, tmp_path, installer):
    env = fields(raising("ValueError", SIZE_CHANGED.format("mesh.Cell")), installer=installer)
    distribution("mesh", "3.0.1")
    if installer == "conda":
        (tmp_path / "conda-meta").mkdir()
        files = json.dumps({"files": [f"site-packages/fields/_grid{SUFFIX}"]})
        (tmp_path / "conda-meta/py-fields-1.4.0-h1_0.json").write_text(files)
    if installer != "uv":
        (tmp_path / "site-packages/field-tools-1.4.0.dist-info/direct_url.json").write_text("{}")

    found = diagnosis(installed("import fields", env))

    assert (
        found.commands[:1]
        == {
            "uv": [["uv", "pip", "install", "--python", sys.executable, "field-tools>1.4.0"]],
            "conda": [["conda", "install", "--prefix", str(tmp_path), "py-fields>1.4.0"]],
            "url": [],  # An index may have a stranger's package of that name.
        }[installer]
    )


def test_pybind11_refuses_this_python(fields, installed, diagnosis):
    text = "Python version mismatch: module was compiled for Python 3.8, "
    text += "but the interpreter version is incompatible: 3.11.7"

    found = diagnosis(installed("import fields", fields(raising("ImportError", text))))

    assert found.summary.startswith("field-tools 1.4.0 was built for Python 3.8, and this is Python 3.")
    assert found.commands == [[*PIP, "--force-reinstall", "--no-deps", "field-tools==1.4.0"]]


@pytest.mark.parametrize("statement", ["import fields._grid", "from fields import _grid"])
def test_file_with_the_tag_of_another_python(distribution, installed, diagnosis, tmp_path, statement):
    (tmp_path / "site-packages/fields").mkdir(parents=True)
    (tmp_path / "site-packages/fields/_grid.cpython-38-x86_64-linux-gnu.so").touch()

    found = diagnosis(installed(statement, distribution("fields", "1.4.0")))

    assert found.summary.startswith("fields 1.4.0 was built for Python 3.8")
    assert "_grid.cpython-38-x86_64-linux-gnu.so" in found.evidence


def test_package_that_refuses_a_second_copy(fields, distribution, installed, diagnosis):
    distribution("mesh", "3.0.1")
    env = fields(raising("RuntimeError", "mesh & fields libcell library version mismatch"))

    found = diagnosis(installed("import fields", env))

    assert found.id == "duplicate-runtime"
    assert found.summary == "field-tools 1.4.0 and mesh 3.0.1 use different copies of libcell."
    assert found.commands[0][-4:] == ["--no-binary", "mesh", "field-tools==1.4.0", "mesh==3.0.1"]
