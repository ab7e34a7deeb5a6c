"""A fault in the interpreter is put down to other native code only if some is loaded."""

import sys

import pytest

from crashguard.share.owner import find_owner

HALF_BUILT_TUPLE = """
import crashguard, gc
crashguard.install()
{}
def rows():
    first = object()
    yield first
    [holder] = [each for each in gc.get_referrers(first) if type(each) is tuple]
    yield holder[1]
print(tuple(rows()))
"""

pytestmark = pytest.mark.not_for(sys.version_info >= (3, 14), reason="it hides a tuple until it is built")


def test_pure_python_blames_no_extension(python):
    report = python(HALF_BUILT_TUPLE.format("import ssl, zlib")).report

    assert "No third-party native code is loaded" in str(report["findings"][0]["evidence"])
    assert [package["name"] for package in find_owner(report).packages] == ["CPython"]


def test_with_a_library_the_interpreter_may_be_a_victim(python, libraries):
    report = python(HALF_BUILT_TUPLE.format(f"import ctypes; ctypes.CDLL('{libraries}/libfaults.so')")).report

    assert "only the victim" in str(report["findings"][0]["evidence"])
    assert not find_owner(report).packages


def test_abort_is_not_cpythons_bug(python):
    assert not find_owner(python("import crashguard, os; crashguard.install(); os.abort()").report).packages
