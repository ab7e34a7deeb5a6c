"""Raw records that a later command finishes."""

import json

import harness

LIBRARY = """
int read_at(int *address) { return *address; }
int descend(volatile char *outer) { volatile char own[200]; own[0] = *outer; return descend(own) + own[1]; }
"""
SCRIPT = """
    import crashguard, ctypes, mmap, os, sys, threading
    sys.frozen = True
    crashguard.install()
    native = ctypes.CDLL("./libkinds.so")
    exec(sys.argv[1])
"""
CAUSES = [
    ("native.read_at(None)", "null-dereference"),
    ("native.descend(b'x')", "stack-overflow"),
    ("os.system(f'kill -SEGV {os.getpid()}'); threading.Event().wait()", "sent-by-process"),
    ("ctypes.CDLL('libabsent.so.9')", "missing-library"),
    ("native.read_at(ctypes.c_void_p(0x7000_0000))", "invalid-address"),
]


def test_list_gives_each_of_several_records_its_own_cause(python, cli, tmp_path):
    (tmp_path / "kinds.c").write_text(LIBRARY)
    harness.compile_library(tmp_path / "kinds.c", tmp_path / "libkinds.so")
    expected = {}
    for statement, cause in CAUSES * 2:  # A collector's second use differs from its first, which imports.
        [record] = set(python(SCRIPT, statement).folder.glob("*.raw")) - expected.keys()
        expected[record] = cause

    assert len(json.loads(cli("list", "--format", "json").stdout)) == len(expected)

    for record, cause in expected.items():
        report = json.loads(record.with_suffix(".json").read_text())
        assert (report["findings"][0]["id"], report.get("lost")) == (cause, None)
