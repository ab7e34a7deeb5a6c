"""What the rules make of a message alone, as a pasted log gives it."""

import harness
import pytest

from crashguard.diagnosis import diagnose
from crashguard.facts import Facts
from crashguard.report.blank import blank_report


def first_finding(message, signal=None):
    report = blank_report("crash" if signal else "loader-error")
    report.update(origin="log", message=message)
    report["signal"] = signal and {"name": signal, "code": None, "address": None}
    diagnose(Facts(report))
    assert harness.validated(report)["problems"] == []
    return report["findings"][0]


@pytest.mark.parametrize(
    ("message", "id", "said"),
    [
        (
            "libcuda.so.1: cannot open shared object file: No such file or directory",
            "missing-library",
            "NVIDIA driver",
        ),
        (
            "Error loading shared library libz.so.1: No such file or directory (needed by /a/x.so)",
            "missing-library",
            "which x.so needs",
        ),
        (
            "/a/libgomp-d22c30c5.so.1: cannot allocate memory in static TLS block",
            "static-tls",
            "LD_PRELOAD=/a/libgomp-d22c30c5.so.1",
        ),
        ("/a/ops.so: undefined symbol: _ZN6tensor6resizeEl", "missing-symbol", "tensor::resize(long)"),
        (
            "/lib/libm.so.6: version `GLIBC_2.38' not found (required by /a/x.so)",
            "version-too-old",
            "glibc cannot be replaced",
        ),
        ("/a/x.so: invalid ELF header", "wrong-architecture", "invalid ELF header"),
        (
            "x.so: cannot enable executable stack as shared object requires: Invalid argument",
            "load-refused",
            "executable stack",
        ),
    ],
)
def test_loader_error(message, id, said):
    found = first_finding(message)

    assert found["id"] == id
    assert said in f"{found['summary']} {found['advice']}"


def test_a_log_cannot_tell_a_missing_file_from_one_for_another_cpu():
    found = first_finding("./x.so: cannot open shared object file: No such file or directory")

    assert found["confidence"] == "medium"
    assert "another CPU" in " ".join(found["evidence"])


@pytest.mark.parametrize(
    ("message", "id"),
    [
        (
            "OMP: Error #15: Initializing libiomp5.so, but found libomp.so already initialized.",
            "duplicate-runtime",
        ),
        ("Cannot mix incompatible Qt library (5.15.2) with this library (5.15.8)", "duplicate-runtime"),
        (
            "Error: libcudnn_ops.so.9: cannot open shared object file: No such file or directory",
            "failed-load",
        ),
    ],
)
def test_abort(message, id):
    assert first_finding(message, "SIGABRT")["id"] == id
