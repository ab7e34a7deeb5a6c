"""A system or a Python for which the C half was not built."""

import json
import shutil
import signal

import pytest
from harness import ROOT, in_order


@pytest.fixture
def without_c_half(tmp_path):
    shutil.copytree(ROOT / "crashguard", tmp_path / "crashguard", ignore=shutil.ignore_patterns("*.so"))
    return "sys.meta_path[:] = [finder for finder in sys.meta_path if 'editable' not in finder.__module__]"


def test_faulthandler_stands_in_and_status_says_so(program, without_c_half):
    outcome = program(f"""
        import json
        {without_c_half}
        crashguard.install()
        crashguard.annotate("job", 7)
        print(json.dumps(crashguard.status()), flush=True)
        crash()
    """)
    status = json.loads(outcome.stdout)
    assert (status["installed"], status["mode"]) == (True, "faulthandler")
    assert "not built" in status["reason"]
    assert outcome.returncode == -signal.SIGSEGV
    assert "Fatal Python error" in outcome.stderr and "in crash" in outcome.stderr


def test_a_snapshot_has_python_frames(program, without_c_half, cli):
    outcome = program(f"{without_c_half}\ndef work(): crashguard.snapshot()\nwork()")
    assert in_order(outcome.report["threads"][0]["frames"], "work", "<module>")
    assert "work" in cli("show").stdout
