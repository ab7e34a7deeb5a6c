import sys

import pytest

from crashguard.symbols.demangle import demangle, without_arguments


@pytest.mark.parametrize(
    ("symbol", "expected"),
    [
        ("_ZN8geometry7cell_atIdEET_m", "geometry::cell_at<double>(unsigned long)"),
        ("_ZNK14QMessageLogger5fatalEPKcz", "QMessageLogger::fatal(char const*, ...) const"),
        ("_ZN4core3ptr13drop_in_place17h1234567890abcdefE", "core::ptr::drop_in_place"),
        ("_RNvCs1234_7mycrate3foo", "mycrate::foo"),
    ],
)
def test_cpp_and_both_rust_schemes(symbol, expected):
    pytest.importorskip("multi_demangle")
    assert demangle(symbol) == expected


@pytest.mark.parametrize("symbol", ["main", "", "_Zfoo", "_R", "_Z\udcff", "_Z" + "P" * 10_000 + "i", "$sSi"])
def test_anything_else_is_left_alone(symbol):
    assert demangle(symbol) == symbol


def test_libstdcxx_serves_where_multi_demangle_is_absent(python):
    outcome = python(
        """
        import sys
        sys.modules["multi_demangle"] = None
        from crashguard.symbols.demangle import demangle
        for name in ("_ZN4text2atISt4pairIiiEEEPKcT_", "_ZN4core5panic17h1234567890abcdefE", "_Zfoo"):
            print(demangle(name))
        """,
        env={"PYTHONPATH": ":".join(sys.path)},
    )
    assert outcome.stdout.splitlines() == [
        "text::at<std::pair<int, int> >(std::pair<int, int>)",
        "core::panic",
        "_Zfoo",
    ], outcome.stderr


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        ("free", "free"),
        ("parse.part.0.cold", "parse"),
        ("geometry::cell_at<double>(int, void (*)(int)) const [clone .isra.0]", "geometry::cell_at<double>"),
        ("(anonymous namespace)::run(int)", "(anonymous namespace)::run"),
        ("mul(int)::{lambda(float)#1}::operator()(float) const &", "mul::{lambda#1}::operator()"),
        ("Matrix::operator<(Matrix const&)", "Matrix::operator<"),
        ("main.(*Server).Serve", "main.(*Server).Serve"),
        ("cut(int, std::vec", "cut"),
        ("(odd)", "(odd)"),
    ],
)
def test_without_arguments(function, expected):
    assert without_arguments(function) == expected
