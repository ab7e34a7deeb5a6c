import pytest
from sample_reports import FAST, FFI, LIBC, PYTHON, SITE, crash, finding, library, native, python

from crashguard.share.owner import find_owner

SCRIPT = python("main", "/home/marisol/train.py")
IN_PACKAGE = python("load", f"{SITE}/fastgrid/io.py")


def names(verdict):
    return [package["name"] for package in verdict.packages]


@pytest.mark.parametrize(
    ("frames", "owners", "words"),
    [
        (
            [native("memcpy", LIBC), native("fill", FAST), SCRIPT],
            ["fastgrid"],
            "Likely owner: fastgrid 2.4.1",
        ),
        ([native("f", "/home/marisol/libmine.so"), SCRIPT], [], "your own code's bug"),
        ([native("strlen", LIBC), native("ffi_call", FFI), SCRIPT], [], "Your own code makes"),
        ([native("fill", FAST), native("ffi_call", FFI), SCRIPT], [], "train.py:14"),
        (
            [native("strlen", LIBC), native("ffi_call", FFI), IN_PACKAGE, SCRIPT],
            ["fastgrid"],
            "fastgrid/io.py:14",
        ),
        (
            [native("inflate", "/usr/lib/libz.so.1"), native("fill", FAST), SCRIPT],
            ["fastgrid"],
            "system's libz",
        ),
        # With ctypes built into the interpreter.
        ([native("fill", FAST), native("ffi_call_unix64", PYTHON), SCRIPT], [], "train.py:14"),
        ([native("strlen", LIBC), native("_ctypes_callproc", PYTHON), SCRIPT], [], "Your own code makes"),
        ([native("i_get", PYTHON), SCRIPT], [], "Your own code makes"),
        ([native("f", "/usr/lib/python3.12/lib-dynload/_json.so"), SCRIPT], ["CPython"], "CPython 3.12.1"),
        ([native("visit_decref", PYTHON), IN_PACKAGE], [], "unknown"),
        ([native("PyDict_Next", PYTHON), native("fill", FAST, trust="scan")], [], "unknown"),
        ([IN_PACKAGE, SCRIPT], ["fastgrid"], "only by the innermost Python frame"),
        ([SCRIPT], [], "unknown"),
    ],
)
def test_the_stack_decides_where_the_cause_names_nobody(frames, owners, words):
    verdict = find_owner(crash(frames))
    assert names(verdict) == owners
    assert words in verdict.reason


def test_a_clash_names_both_packages():
    paths = [f"{SITE}/one.libs/libgomp-1a2b3c4d.so.1", f"{SITE}/two/libiomp5.so"]
    libraries = [
        library(paths[0], "one", "https://github.com/a/one"),
        library(paths[1], "two", "https://github.com/a/two"),
    ]
    verdict = find_owner(crash(findings=[finding("duplicate-runtime", paths)], libraries=libraries))
    assert names(verdict) == ["one", "two"]


def test_the_victim_of_heap_corruption_is_not_blamed():
    verdict = find_owner(crash(findings=[finding("heap-corruption")]))
    assert not verdict.packages
    assert "unknown" in verdict.reason
    assert "crashguard why" in verdict.reason


@pytest.mark.parametrize("cause", ["truncated-pointer", "mapped-file-truncated"])
def test_a_package_is_not_blamed_for_what_was_done_to_it(cause):
    assert not find_owner(crash(findings=[finding(cause, [FAST])])).packages


def test_a_path_from_a_log_is_looked_up_in_the_packages_installed_here():
    [package] = find_owner(crash([python("validate", f"{SITE}/jsonschema/validators.py")])).packages
    assert (package["name"], package["version"]) == ("jsonschema", None)
    assert any("github.com/python-jsonschema" in url for url in package["urls"].values())
