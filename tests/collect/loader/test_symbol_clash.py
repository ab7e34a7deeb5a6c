"""Libraries that define the same symbol, with harm and without."""

import signal

import pytest

BOTH = "ctypes.CDLL('./libfirst.so', ctypes.RTLD_GLOBAL); second = ctypes.CDLL('./libsecond.so')"
REVERSED = "second = ctypes.CDLL('./libsecond.so'); ctypes.CDLL('./libfirst.so', ctypes.RTLD_GLOBAL)"
LOCAL = "ctypes.CDLL('./libfirst.so'); second = ctypes.CDLL('./libsecond.so')"

FREES_FOREIGN_STORAGE = """
    #include <cstdlib>
    namespace text {
    alignas(16) static char built_in[4096];
    char *scratch = built_in + 16;
    }
    __attribute__((constructor)) static void clear() {
        if (text::scratch != text::built_in + 16) std::free(text::scratch);
        text::scratch = text::built_in + 16;
    }
"""


def test_import_order_and_each_way_out(build, installed, diagnosis):
    for name in ("libfirst.so", "libsecond.so"):
        build(name, FREES_FOREIGN_STORAGE, language="cc")

    outcome = installed(BOTH)

    found = diagnosis(outcome)
    assert outcome.returncode == -signal.SIGABRT
    assert found.id == "symbol-clash"
    assert found.confidence != "low"
    assert "libsecond.so and libfirst.so both define text::scratch" in found.summary
    assert "libfirst.so was loaded first, and globally" in found.evidence
    assert "The allocator in use is" in found.evidence
    assert "Load libsecond.so before libfirst.so, or load libfirst.so without RTLD_GLOBAL" in found.advice
    assert [installed(script).returncode for script in (REVERSED, LOCAL)] == [0, 0]
    for flag in found.advice.split("`")[1::2]:
        build("libsecond.so", FREES_FOREIGN_STORAGE, flag, language="cc")
        assert installed(BOTH).returncode == 0


def test_object_destroyed_twice_at_exit(build, installed, diagnosis):
    for name in ("libfirst.so", "libsecond.so"):
        build(name, "#include <string>\nstd::string banner(100, 'x');", language="cc")

    found = diagnosis(installed(BOTH))

    assert (found.id, found.confidence) == ("symbol-clash", "high")
    assert "banner" in found.summary


def test_function_of_another_release_is_called(build, installed, diagnosis):
    build("libfirst.so", "long measure(long **table, long i) { return table[i][1] + table[i][2]; }")
    build(
        "libsecond.so",
        """
        long measure(long *table, long i) { return table[i]; }
        long run(void) { long table[] = {0x1234567000}; return measure(table, 0) + 1; }
        """,
    )

    found = diagnosis(installed(f"{BOTH}; second.run()"))

    assert (found.id, found.confidence) == ("symbol-clash", "high")
    assert "run, on the crashed stack, called that copy" in found.evidence


SHARED = """
    #include <cstdlib>
    #include <string>
    #include <vector>
    int calls = 1;
    template <class T> __attribute__((noinline)) T first(T *values) { return *values; }
    int second_of(int *values) { return values[1]; }
    std::string *registry = new std::string(100, 'x');
    extern "C" int weak(int *p) { std::vector<int> v; v.push_back(1); return first(p) + v[0]; }
    extern "C" int strong(int *p) { calls++; return second_of(p) + 1; }
    extern "C" void free_twice() { void *volatile p = malloc(40); free(p); free(p); }
    extern "C" void give_up() { calls++; abort(); }
"""


@pytest.mark.parametrize("call", ["weak(None)", "strong(None)", "weak(1 << 30)", "free_twice()", "give_up()"])
def test_shared_symbols_are_not_blamed_for_another_bug(build, installed, loader_findings, call):
    build("libfirst.so", SHARED, language="cc")
    build("libsecond.so", SHARED, language="cc")

    outcome = installed(f"{BOTH}; second.{call}")

    assert outcome.returncode < 0
    hunches = ["low"] if call == "give_up()" else []
    assert [each["confidence"] for each in loader_findings(outcome)] == hunches
