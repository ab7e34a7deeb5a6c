"""What `crashguard run` and an ordinary crash do without."""

import json
import sys
from pathlib import Path

import harness
from sample_reports import crash

import crashguard


def modules_after(script, folder):
    root = str(Path(crashguard.__file__).parents[1])
    bare = f"import sys; sys.path.append({root!r})\n{script}\nprint(*sys.modules)"
    outcome = harness.run([sys.executable, "-S", "-c", bare], folder)
    assert outcome.returncode == 0, outcome.stderr
    return set(outcome.stdout.split())


def test_run_imports_no_other_command(tmp_path):
    modules = modules_after("from crashguard.cli import main; main(['run', '--help'])", tmp_path)
    assert {name for name in modules if name.startswith("crashguard.cli.")} == {"crashguard.cli.run"}
    assert not modules & {"argparse", "re", "typing", "crashguard.report"}


def test_an_ordinary_report_is_printed_and_stored_without_slow_modules(tmp_path):
    (tmp_path / "in.json").write_text(json.dumps(crash()))
    script = """
import json
from crashguard.render.text import render_output
from crashguard.report import fingerprint, secrets, size
from crashguard.store import files, retention
report = json.load(open("in.json"))
fingerprint.identify(report), secrets.scrub_report(report), size.fit(report)
render_output(report, "out.json", "summary", 1)
files.write_report(report, "out.json"), retention.enforce_cap(".", "out.json")
"""
    assert not modules_after(script, tmp_path) & {"pathlib", "hashlib", "shlex", "crashguard.render.tables"}
