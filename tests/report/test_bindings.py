import pytest
from sample_reports import FAST, crash, native, python

from crashguard.render.text import render_text
from crashguard.report.bindings import authors_frame, glue_in, shown_name
from crashguard.report.cython_names import function_name

NANOBIND = "/venv/site-packages/nanobind/include/nanobind/nb_func.h"
TEMPLATE = (
    "pybind11::cpp_function::initialize<bind_all(pybind11::module_&)::{lambda(int)#1}, int>(int)::_FUN()"
)


def at(function, file=None, **keys):
    return native(function, FAST) | {"file": file, "line": file and 7} | keys


def kept(frames):
    glue = glue_in(frames)
    return [shown_name(frame) for frame in frames if id(frame) not in glue]


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("__pyx_f_4grid_total", "total"),
        ("__pyx_f_3pkg_4grid_4Grid_add_up", "Grid.add_up"),
        ("__pyx_pf_4grid_4read_all", "read_all"),
        ("__pyx_pw_4grid_3get_item", "get_item"),
        ("__pyx_pw_4grid_4grid_4Grid_11get_item", "Grid.get_item"),
        ("__pyx_pf_4grid_4Grid___init__", "Grid.__init__"),
        ("__pyx_pf_4grid_4Grid_4size___get__", "Grid.size.__get__"),
        ("__pyx_fuse_1__pyx_f_4grid_scale", "scale"),
        ("__pyx_gb_4grid_4Grid_4walk_2generator", "Grid.walk"),
        ("__pyx_tp_dealloc_4grid_Grid", "Grid.__dealloc__"),
        ("__pyx_mp_ass_subscript_4grid_Grid", "Grid.<mp_ass_subscript>"),
        ("__pyx_pymod_exec_grid", "<module>"),
        ("__pyx_memoryview_fromslice", None),
        ("__pyx_pf_15View_dot_MemoryView_5array_2copy", None),
    ],
)
def test_cythons_names(symbol, name):
    assert function_name(symbol, "grid") == name


def test_a_wrapper_stays_where_it_is_all_that_is_left_of_a_call():
    wrapper, body = "__pyx_pw_4grid_1walk", "__pyx_pf_4grid_walk.isra.0"
    frames = [at(name) for name in ("__Pyx_GetItem", wrapper, "__Pyx_PyObject_Call", body, wrapper)]
    assert kept(frames) == ["walk", "walk"]


def test_a_template_that_may_hold_the_authors_lambda_stays():
    frames = [at("solve(int)"), at(TEMPLATE), at("pybind11::cpp_function::dispatcher()")]
    assert kept(frames) == ["solve(int)", "<lambda in bind_all>"]


def test_the_authors_code_stays_whatever_it_is_named():
    own = [
        at("pybind11::detail::type_caster<Mine>::load()", "/src/pybind11/cast.h"),
        at("run(nanobind::object)"),
    ]
    own += [at("trampoline_jump", "/src/lib.rs"), at("call_cfunc")]
    assert not glue_in(own)


def test_nanobind_and_the_headers_that_it_calls_are_glue():
    bound = at("operator()", "/src/pets.cc", inlined=True)
    frames = [bound, at("invoke", "/usr/include/c++/12/invoke.h", inlined=True), at("_FUN", NANOBIND)]
    assert kept(frames) == ["operator()"]
    assert authors_frame(frames[-1], frames) is bound


def test_pyo3():
    names = ["tape::Tape::read", "tape::Tape::__pymethod_read__", "std::panicking::try"]
    names += ["pyo3::impl_::trampoline::trampoline", "tape::_::<impl pyo3::PyMethods>::ITEMS::trampoline"]
    assert kept([*map(at, names)]) == ["tape::Tape::read"]
    assert kept([*map(at, names[1:])]) == ["read"]
    assert kept([*map(at, names[3:])]) == ["<bound function>"]


def test_no_depth_of_headers_and_packages_hides_the_authors_frame():
    headers = [at(f"std::sort_{n}", "/usr/include/c++/12/algo.h", address=hex(n)) for n in range(40)]
    packaged = [at(f"blas_{n}", address=hex(99 + n)) for n in range(40)]
    own = native("rank_rows", "/home/marisol/ranker.so")
    report = crash([*packaged, *headers, own, *packaged, python("main", "/home/marisol/app.py")])
    assert "rank_rows" in render_text(report, full=False, colour=False, path=None)
