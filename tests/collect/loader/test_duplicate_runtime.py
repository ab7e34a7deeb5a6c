"""A second copy of a runtime is a cause only if the crash is tied to it."""

import shutil

import pytest

OPENMP = r"""
    #include <stdio.h>
    #include <stdlib.h>
    __attribute__((noinline)) static void __kmp_register_library_startup(void) {
        if (getenv("REGISTERED") && !getenv("KMP_DUPLICATE_LIB_OK")) {
            fputs("OMP: Error #15: Initializing libomp.so, but found another initialized.\n", stderr);
            abort();
        }
        setenv("REGISTERED", "1", 1);
    }
    int omp_get_max_threads(void) { __kmp_register_library_startup(); return 1; }
    int omp_read(int *p) { return *p; }
    void omp_give_up(void) { abort(); }
"""
LOAD = "a, b = ctypes.CDLL('./solver/libiomp5.so'), ctypes.CDLL('./imaging.libs/libomp-3f2a9c1d.so')\n"


@pytest.fixture(autouse=True)
def two_copies(build, tmp_path):
    (tmp_path / "imaging.libs").mkdir()
    shutil.copy(build("solver/libiomp5.so", OPENMP), tmp_path / "imaging.libs/libomp-3f2a9c1d.so")


def test_second_openmp_aborts(installed, diagnosis):
    script = LOAD + "a.omp_get_max_threads(); b.omp_get_max_threads()"

    found = diagnosis(installed(script))

    assert (found.id, found.confidence) == ("duplicate-runtime", "high")
    assert "libiomp5.so, libomp-3f2a9c1d.so" in found.summary
    assert "libomp-3f2a9c1d.so is loaded, and is on the crashed stack" in found.evidence
    assert installed(script, found.settings[0]).returncode == 0


@pytest.mark.parametrize("call", ["b.omp_read(None)", "b.omp_give_up()"])
def test_crash_inside_one_of_two_copies_is_not_their_fault(installed, loader_findings, call):
    assert loader_findings(installed(LOAD + call)) == []
