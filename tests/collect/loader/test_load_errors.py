"""Uncaught errors of the loader. Where the advice is a setting, it is applied."""

import os
import platform
import sys

import harness
import pytest

PROVIDER = "int provided(void) { return 1; }"
CONSUMER = "int provided(void); int consume(void) { return provided(); }"
ORIGIN = "-Wl,-rpath,$ORIGIN"
LOAD = "ctypes.CDLL('./libuser.so').consume()"

pytestmark = pytest.mark.not_for(platform.libc_ver()[0] != "glibc", reason="these are glibc's errors")


def tls(size, alignment=16):
    return f"""
        static __thread char cache[{size}] __attribute__((tls_model("initial-exec"), aligned({alignment})));
        int provided(void) {{ return ++cache[0]; }}
    """


@pytest.fixture
def cured(installed, diagnosis):
    """The diagnosis of a failing script, after checking that each setting in its advice lets it run."""

    def check(script, settings=1, env=None):
        outcome = installed(script, env)
        assert (outcome.returncode, outcome.report["kind"]) == (1, "loader-error")
        found = diagnosis(outcome)
        assert len(found.settings) == settings, found.advice
        for setting in found.settings:
            again = installed(script, (env or {}) | setting)
            assert again.returncode == 0, again.stderr
        return found

    return check


def test_missing_dependency_with_a_copy_nearby(build, cured):
    codec = build("my vendor/libcodec.so.2", PROVIDER)
    build("libuser.so", CONSUMER, codec)

    found = cured(LOAD)

    assert (found.id, found.confidence) == ("missing-library", "high")
    assert "libcodec.so.2, which libuser.so needs" in found.summary
    assert "LD_LIBRARY_PATH was unset" in found.evidence
    assert "/etc/ld.so.cache" in found.evidence
    assert str(codec) in found.evidence


def test_runpath_is_not_inherited_and_a_late_variable_does_nothing(build, cured, tmp_path):
    codec = build("vendor/libcodec.so.2", PROVIDER)
    middle = build("vendor/libmiddle.so", CONSUMER, codec)
    build("libuser.so", "", middle, f"{ORIGIN}/vendor", "-Wl,--enable-new-dtags")

    found = cured(
        f"import os; os.environ['LD_LIBRARY_PATH'] = 'vendor'; {LOAD}", env={"LD_LIBRARY_PATH": "/none"}
    )

    assert "libmiddle.so, which is needed by libuser.so" in found.evidence
    assert "RUNPATH of libuser.so has it" in found.evidence
    assert "only at start-up" in found.evidence
    assert found.settings == [{"LD_LIBRARY_PATH": f"{tmp_path}/vendor:/none"}]


def test_another_version_is_named_but_not_offered(build, cured):
    codec = build("libonce.so.2", PROVIDER)  # Other tests' folders are near, and hold libcodec.so.2.
    build("libuser.so", CONSUMER, codec, ORIGIN)
    codec.rename(codec.with_suffix(".3"))

    found = cured(LOAD, settings=0)

    assert "Another version lies at" in found.evidence
    assert "libonce.so.3" in found.evidence


@pytest.mark.parametrize(("alignment", "settings"), [(16, 2), (256, 1)])
def test_static_tls(build, cured, alignment, settings):
    build("libsmall.so", tls(400))
    big = build("libbig.so", tls(20_480, alignment))
    build("libuser.so", CONSUMER, big, ORIGIN)
    has_tunable = tuple(map(int, platform.libc_ver()[1].split(".")[:2])) >= (2, 32)

    found = cured(f"ctypes.CDLL('./libsmall.so'); {LOAD}", settings if has_tunable else 1)

    assert found.id == "static-tls"
    assert "libbig.so needs 20,480 bytes" in found.evidence
    assert "libsmall.so has taken 400 bytes" in found.evidence
    assert "-ftls-model=global-dynamic" in found.advice


def test_version_too_old(build, cured, tmp_path):
    for number in (1, 2):
        (tmp_path / f"{number}.map").write_text(f"ZIP_{number}.0 {{ provided; }};")
    build("libzip9.so.1", PROVIDER, f"-Wl,--version-script={tmp_path}/1.map")
    newer = build("tool chain/libzip9.so.1", PROVIDER, f"-Wl,--version-script={tmp_path}/2.map")
    build("libuser.so", CONSUMER, newer, ORIGIN)

    found = cured(LOAD)

    assert found.id == "version-too-old"
    assert "needs ZIP_2.0" in found.summary
    assert "ends at ZIP_1.0" in found.summary
    assert str(newer) in found.evidence


def test_symbol_that_only_a_shadowed_copy_has(build, cured):
    old = build("old/libcore.so", "int older(void) { return 0; }")
    new = build("libcore.so", PROVIDER)
    build("libuser.so", CONSUMER, new, ORIGIN)

    found = cured(f"ctypes.CDLL('{old}'); {LOAD}")

    assert found.id == "missing-symbol"
    assert f"The symbol is in {new}" in found.evidence
    assert f"{old}" in found.evidence
    assert "loaded earlier" in found.evidence


def test_symbol_of_a_library_that_was_never_linked(build, cured):
    build("libcore.so", PROVIDER)
    build("libuser.so", CONSUMER)

    assert "link libuser.so to libcore.so" in cured(LOAD).advice


def test_symbol_of_the_other_string_abi(build, cured, installed):
    source = "#include <string>\nnamespace text { int width(const std::string &)"
    core = build("libcore.so", source + " { return 1; } }", language="cc")
    user = source + '; } extern "C" int consume() { return text::width(""); }'
    build("libuser.so", user, core, ORIGIN, "-D_GLIBCXX_USE_CXX11_ABI=0", language="cc")

    found = cured(LOAD, settings=0)

    assert "text::width(" in found.summary
    assert "libcore.so does not have" in found.summary
    build("libuser.so", user, core, ORIGIN, found.advice.split("`")[1], language="cc")
    assert installed(LOAD).returncode == 0


def test_extension_for_another_python(build, cured):
    build("fast.so", "int _PyLong_Gone(void); int PyInit_fast(void) { return _PyLong_Gone(); }")

    found = cured("import fast", settings=0)

    assert f"_PyLong_Gone, which Python {sys.version_info[0]}.{sys.version_info[1]}" in found.summary
    assert "another version or build of Python" in found.advice


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (lambda elf: elf[:18] + b"\x15\0" + elf[20:], "is built for PowerPC64"),
        (lambda elf: elf[:40], "is cut off after 40 bytes"),
        (lambda elf: b"version https://git-lfs.github.com/spec/v1\n" + b"oid" * 30, "Git LFS pointer"),
    ],
)
def test_dependency_that_is_not_for_this_machine(build, cured, damage, expected):
    core = build("libcore.so", PROVIDER)
    build("libuser.so", CONSUMER, core, ORIGIN)
    core.write_bytes(damage(core.read_bytes()))

    found = cured(LOAD, settings=0)

    assert found.id == "wrong-architecture"
    assert expected in found.summary
    assert "libuser.so" in found.evidence


def test_file_cut_in_the_middle_crashes_the_loader(build, installed, diagnosis):
    os.truncate(build("libuser.so", PROVIDER), 5000)

    outcome = installed(LOAD)

    assert outcome.report["signal"]["name"] == "SIGBUS"
    assert diagnosis(outcome).id == "wrong-architecture"
    assert "cut off after 5,000 bytes" in diagnosis(outcome).summary


@pytest.mark.parametrize(
    "handler",
    ["raise RuntimeError('no back end') from error", "raise ImportError('see the manual') from None"],
)
def test_wrapped_error_is_reported_under_the_traceback(installed, handler):
    outcome = installed(f"""
        def load():
            try:
                ctypes.CDLL("libnowhere.so.1")
            except OSError as error:
                {handler}
        load()
    """)

    assert outcome.returncode == 1
    assert outcome.report["message"].startswith("libnowhere.so.1: cannot open")
    frames = [each for each in harness.crashed_thread(outcome.report)["frames"] if each["kind"] == "python"]
    assert [(each["function"], each["line"]) for each in frames[-2:]] == [("load", 5), ("<module>", 8)]
    assert outcome.stderr.index("Traceback") < outcome.stderr.index("libnowhere.so.1 was not found")


@pytest.mark.parametrize(
    ("handler", "status"),
    [("pass", 0), ("{}['fallback']", 1), ("open('settings.ini')", 1), ("raise SystemExit(3)", 3)],
)
def test_handled_error_writes_nothing(installed, handler, status):
    outcome = installed(f"""
        try:
            ctypes.CDLL("libnowhere.so.1")
        except OSError:
            {handler}
    """)

    assert (outcome.returncode, outcome.reports) == (status, [])
