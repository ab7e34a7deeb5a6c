import random

import pytest

from crashguard.facts.loader import library_stem
from crashguard.runtime.loader_messages import parse_loader_error

ABSENT = "cannot open shared object file: No such file or directory"


@pytest.mark.parametrize(
    ("text", "kind", "library"),
    [
        (f"libcudnn.so.8: {ABSENT}", "not-found", "libcudnn.so.8"),
        (f"ImportError: libGL.so.1: {ABSENT}\r\n", "not-found", "libGL.so.1"),
        (
            f"Could not load 'libx.so'; dlerror: libx.so: {ABSENT}; LD_LIBRARY_PATH: /a",
            "not-found",
            "libx.so",
        ),
        (f"OSError('/my files (old)/libx.so: {ABSENT}')", "not-found", "/my files (old)/libx.so"),
        (f"Cannot load /a/liby.so because libx.so: {ABSENT}", "not-found", "libx.so"),
        (f"app: error while loading shared libraries: libz.so.1: {ABSENT}", "not-found", "libz.so.1"),
        ("./a.so: cannot open shared object file: Permission denied", "refused", "./a.so"),
        ("/l/libgomp.so.1: cannot allocate memory in static TLS block", "static-tls", "/l/libgomp.so.1"),
        ("Original error was: /p/x.so: undefined symbol: cblas_sgemm", "symbol", "/p/x.so"),
        ("/l/libc.so: invalid ELF header", "bad-file", "/l/libc.so"),
        ("x.so: wrong ELF class: ELFCLASS32", "bad-file", "x.so"),
        (
            "x.so: cannot enable executable stack as shared object requires: Invalid argument",
            "refused",
            "x.so",
        ),
        ("Error loading shared library libz.so.1: No such file or directory", "not-found", "libz.so.1"),
        ("Error loading shared library /p/x.so: Exec format error", "bad-file", "/p/x.so"),
        ("Error relocating /p/x.so: __sprintf_chk: symbol not found", "symbol", "/p/x.so"),
        (
            "Error relocating /p/x.so: cache: initial-exec TLS resolves to dynamic definition in /p/y.so",
            "static-tls",
            "/p/y.so",
        ),
    ],
)
def test_kind_and_library(text, kind, library):
    error = parse_loader_error(text)
    assert (error.kind, error.library) == (kind, library)
    assert error.text in text


def test_details():
    error = parse_loader_error("/l/libstdc++.so.6: version `GLIBCXX_3.4.30' not found (required by /p/x.so)")
    assert (error.kind, error.version, error.needed_by) == ("version", "GLIBCXX_3.4.30", "/p/x.so")
    error = parse_loader_error(
        "/p/x.so: undefined symbol: __nvJitLinkAddData_12_1, version libnvJitLink.so.12."
    )
    assert (error.symbol, error.version) == ("__nvJitLinkAddData_12_1", "libnvJitLink.so.12")
    error = parse_loader_error(
        "Error loading shared library a.so: No such file or directory (needed by /b.so)"
    )
    assert error.needed_by == "/b.so"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[Errno 2] No such file or directory: 'libfoo.so'",
        "No module named 'libfoo'",
        "ld.lld: error: undefined symbol: main",
        "ValueError: file too short",
    ],
)
def test_other_errors_are_not_the_loaders(text):
    assert parse_loader_error(text) is None


def test_any_text_is_safe_to_parse():
    pieces = [ABSENT, ": ", "/", " ", "\n", "Error relocating ", "undefined symbol: ", "x.so", "(", "'", "\0"]
    chance = random.Random(5)
    for _ in range(2000):
        text = "".join(chance.choices(pieces, k=chance.randrange(12)))
        if error := parse_loader_error(text):
            assert error.library
            assert error.text in text


@pytest.mark.parametrize(
    ("path", "stem"),
    [
        ("/a/libgomp-1a2b3c4d.so.1.0.0", "libgomp"),
        ("libgfortran-040039e1-0352e75f.so.5", "libgfortran"),
        ("libopenblasp-r0-34a18dc3.3.7.so", "libopenblasp-r0"),
        ("libc-2.17.so", "libc"),
        ("libstdc++.so.6", "libstdc++"),
    ],
)
def test_library_stem(path, stem):
    assert library_stem(path) == stem
