"""Extensions that real binding tools made. Each is built once, unoptimized, and also run without DWARF."""

import re
import subprocess
import sys

import pytest

GRID = """\
cdef struct Cell:
    int weight
    Cell *next

cdef int total(Cell *cell, int count) noexcept:
    cdef int result = 0
    while count:
        result += cell.weight
        cell = cell.next
        count -= 1
    return result

cdef class Grid:
    cdef Cell first
    cpdef int add_up(self, int count):
        return total(&self.first, count)
    def get_item(self, list items):
        return self.add_up(3)
"""
PETS = """\
#include <pybind11/pybind11.h>
struct Pet {
    int *age = nullptr;
    int years(int more) { return *age + more; }
};
PYBIND11_MODULE(pets, module) {
    module.def("years", [](int more) { return Pet().years(more) * 2; });
}
"""
CALL = "import grid; grid.Grid().get_item([1])"


def without_dwarf(folder, name, into):
    subprocess.run(["objcopy", "--strip-debug", folder / name, into / name], check=True)


def cythonized(folder, compile_in, *options):
    pytest.importorskip("Cython")
    (folder / "grid.pyx").write_text(GRID)
    subprocess.run([sys.executable, "-m", "cython", "-3", *options, "grid.pyx"], cwd=folder, check=True)
    compile_in(folder, "grid.c", "grid.so", "-g")
    return folder


@pytest.fixture(scope="module")
def grid(tmp_path_factory, compile_in):
    return cythonized(tmp_path_factory.mktemp("grid"), compile_in)


@pytest.fixture(scope="module")
def pets(tmp_path_factory, compile_in):
    folder, include = tmp_path_factory.mktemp("pets"), pytest.importorskip("pybind11").get_include()
    (folder / "pets.cc").write_text(PETS)
    compile_in(folder, "pets.cc", "pets.so", "-g", f"-I{include}")
    return folder


def check_cython(crashed):
    lines = r"total +grid.pyx:8 .*\+= cell.weight.*Grid.add_up +grid.pyx:16 .*Grid.get_item +grid.pyx:18 "
    assert re.search(lines, crashed.stack, re.S)
    assert crashed.stack.count("Grid.get_item") == 1
    assert "__pyx" not in crashed.printed.lower()
    assert crashed.frames[0]["function"] == "__pyx_f_4grid_total"
    assert crashed.faulted == ["cell"]
    assert crashed.values("total") == {"cell": "0x0", "count": "2", "result": "0"}


def test_cython_by_the_comments_in_its_c(crash, grid):
    check_cython(crash(CALL, grid))


def test_cython_by_line_directives(crash, tmp_path, compile_in):
    check_cython(crash(CALL, cythonized(tmp_path, compile_in, "--line-directives")))


def test_cython_in_a_wheel_still_has_its_names(crash, grid, tmp_path):
    without_dwarf(grid, "grid.so", tmp_path)
    assert re.findall(r"^  (\S+) +grid.so", crash(CALL).stack, re.M) == [
        "total",
        "Grid.add_up",
        "Grid.get_item",
    ]


def test_pybind11s_templates_are_folded(crash, pets):
    crashed = crash("import pets; pets.years(3)", pets)
    assert re.findall(r"(\S+:\d+) in pets.so", crashed.stack) == ["pets.cc:4", "pets.cc:7"]
    assert crashed.faulted == ["age"]


def test_pybind11_without_dwarf_keeps_the_bound_function(crash, pets, tmp_path):
    without_dwarf(pets, "pets.so", tmp_path)
    shown = re.findall(r"^  (.+?) +pets.so", crash("import pets; pets.years(3)").stack, re.M)
    assert shown == ["Pet::years(int)", "<lambda in pybind11_init_pets>"]


@pytest.mark.not_for(sys.version_info >= (3, 14), reason="Numba comes late to a new Python")
def test_numba_by_its_python_name_and_line(crash):
    pytest.importorskip("numba")
    crashed = crash("""
        import numba, numpy
        @numba.njit(debug=True, boundscheck=False)
        def mark(seen, node):
            seen[node] = 1
        mark(numpy.zeros(3), 2**42)
    """)
    assert re.match(r"\s+mark +app.py:6 +seen\[node\] = 1\n> <module>", crashed.stack)
