"""Crashes after a failed `dlopen`, and crashes that only look like it."""

import platform

import pytest

pytestmark = pytest.mark.not_for(platform.libc_ver()[0] != "glibc", reason="it reads glibc's last error")

HEAD = """
    #include <dlfcn.h>
    #include <stdio.h>
    #include <stdlib.h>
    static int (*volatile create)(void);
    __attribute__((noinline)) static void *open_backend(void) { return dlopen("libdnn.so.5", RTLD_NOW); }
    static void start(void) { void *dnn = open_backend(); if (dnn) create = dlsym(dnn, "dnnCreate"); }
"""
BACKEND = "int dnnCreate(void) { return 0; }"
RUN = "ctypes.CDLL('./libengine.so').run()"


@pytest.mark.parametrize(
    ("body", "confidence"),
    [
        ("__attribute__((constructor)) void run(void) { start(); create(); }", "high"),
        ('void run(void) { create = dlsym(open_backend(), "dnnCreate"); create(); }', "high"),
        ("int run(void) { return *(volatile char *)open_backend(); }", "medium"),
        ("void run(void) { if (!open_backend()) abort(); }", "medium"),
        (
            "void run(void) { if (!open_backend()) "
            'fprintf(stderr, "cannot start it: %s", dlerror()), abort(); }',
            "high",
        ),
    ],
    ids=["constructor", "dlsym on the null handle", "null read", "abort", "quoted error"],
)
def test_crash_after_a_library_was_not_found(build, installed, diagnosis, body, confidence):
    backend = build("cuda/lib64/libdnn.so.5", BACKEND)
    build("libengine.so", HEAD + body)

    found = diagnosis(installed(RUN))

    assert (found.id, found.confidence) == ("failed-load", confidence)
    assert "libengine.so could not load libdnn.so.5" in found.summary
    assert "LD_LIBRARY_PATH was unset" in found.evidence
    assert str(backend) in found.evidence
    [setting] = found.settings
    assert installed(RUN, setting).returncode == 0


def test_it_is_a_dependency_of_the_back_end_that_is_missing(build, installed, diagnosis):
    build("libdnn.so.5", BACKEND, build("driver/libdriver.so.1", ""))
    build("libengine.so", HEAD + "void run(void) { start(); create(); }", "-Wl,-rpath,$ORIGIN")

    found = diagnosis(installed(RUN))

    assert "could not load libdriver.so.1" in found.summary
    assert "needed by" in found.evidence
    assert installed(RUN, found.settings[0]).returncode == 0


def test_an_erased_error_is_a_hunch_until_the_loader_is_traced(
    build, installed, diagnosis, loader_findings, cli
):
    build("cuda/lib64/libdnn.so.5", BACKEND)
    body = "__attribute__((constructor)) void init(void) { start(); } int run(void) { return create() + 1; }"
    build("libengine.so", HEAD + body)

    plain = installed(RUN)
    [hunch] = loader_findings(plain)
    assert hunch["confidence"] == "low"
    assert "--trace-loader" in hunch["advice"]
    next(plain.folder.glob("*.json")).unlink()

    traced = installed(RUN, traced=True)
    assert (diagnosis(traced).id, diagnosis(traced).confidence) == ("failed-load", "high")
    [failed] = [each for each in traced.report["loader_history"] if each["outcome"] == "failed"]
    assert (failed["name"], failed["requester"].rpartition("/")[2]) == ("libdnn.so.5", "libengine.so")
    assert any(path.endswith("/libdnn.so.5") for path in failed["tried"])
    assert "libdnn.so.5, for libengine.so" in cli("show", "--all").stdout


@pytest.mark.parametrize("traced", [False, True])
def test_optional_load_by_another_library_is_no_cause(build, installed, loader_findings, traced):
    build("libengine.so", HEAD + "void run(void) { start(); }")
    build("libother.so", "int read_null(int *p) { return *p; }")

    outcome = installed(
        f"read_null = ctypes.CDLL('./libother.so').read_null; {RUN}; read_null(None)", traced=traced
    )

    assert outcome.report["signal"]["name"] == "SIGSEGV"
    assert loader_findings(outcome) == []


def test_old_optional_load_by_the_same_library_does_not_lead(build, installed, loader_findings):
    build("libengine.so", HEAD + "void run(void) { start(); } int read_null(int *p) { return *p; }")

    outcome = installed("""
        engine = ctypes.CDLL('./libengine.so')
        read_null = engine.read_null
        engine.run()
        read_null(None)
    """)

    assert [each["confidence"] for each in loader_findings(outcome)] == ["low"]


def test_tracing_leaves_room_for_preloaded_static_tls(build, installed):
    source = """
        static __thread char cache[SIZE] __attribute__((tls_model("initial-exec")));
        char *get(void) { return cache; }
    """
    preloaded = build("libpreloaded.so", source, "-DSIZE=20000")
    build("liblate.so", source, "-DSIZE=1200")

    outcome = installed("ctypes.CDLL('./liblate.so')", {"LD_PRELOAD": preloaded}, traced=True)

    assert (outcome.returncode, outcome.stderr) == (0, "")
