"""Whatever its source, a report holds no secret and stays under 1 MB."""

import signal
import sys

import harness
import pytest

from crashguard.doctor.loading import examine_loading
from crashguard.facts import Facts
from crashguard.report.blank import blank_report
from crashguard.reporter.finish import finish

SECRET = "plum-kettle-42"
# JSON takes six bytes for each of these characters.
ARGUMENTS = ["--token", SECRET, *["\x01" * 100_000] * 3]
# No two of these threads have the same stack.
CROWD = f"""
    import threading
    for number in range(60):
        name = f"f{{number}}_" + "x" * 200
        exec(f"def {{name}}(n, gate): gate.wait() or time.sleep(99) if n == 0 else {{name}}(n - 1, gate)")
        gate = threading.Barrier(2)
        threading.Thread(target=globals()[name], args=(100, gate), daemon=True).start()
        gate.wait()
    threading.current_thread().name = "password={SECRET}"
"""


def script(start, end):
    return f"    import crashguard, os, sys, time\n    {start}\n{CROWD}\n    {end}\n"


def from_record(python, cli):
    return python(script("crashguard.install(report_timeout=50)", "os.abort()"), *ARGUMENTS)


def from_stored_record(python, cli):
    python(script("sys.frozen = True; crashguard.install()", "os.abort()"), *ARGUMENTS)
    return cli("list")


def from_python_snapshot(python, cli):
    without_c_half = "sys.modules['crashguard._crashguard_native'] = None"
    outcome = python(script(without_c_half, "crashguard.snapshot()"), *ARGUMENTS)
    assert outcome.report["problems"][0]["reason"] == "the C half is not available here"
    return outcome


def from_kill(python, cli):
    launcher = (*harness.COMMAND, "run", "--watch", sys.executable)
    outcome = python("import os; os.kill(os.getpid(), 9)", *ARGUMENTS, launcher=launcher)
    assert outcome.returncode == -signal.SIGKILL
    return outcome


def from_log(python, cli):
    lines = ["terminate called after throwing an instance of 'Error'", f"  what():  password={SECRET}"]
    lines.append("Fatal Python error: Aborted")
    for thread in range(1, 60):
        lines.append(
            f"\n{'Thread' if thread > 1 else 'Current thread'} {thread:#018x} (most recent call first):"
        )
        lines += [f'  File "/{"x" * 200}.py", line {line + 1} in f{thread}' for line in range(90)]
    return cli("explain", stdin="\n".join(lines).encode())


@pytest.mark.parametrize(
    "source", [from_record, from_stored_record, from_python_snapshot, from_kill, from_log]
)
def test_every_source_is_scrubbed_and_cut(source, python, cli):
    outcome = source(python, cli)

    [path] = outcome.folder.iterdir()
    assert "[removed]" in path.read_text()
    assert SECRET not in path.read_text() + outcome.stdout + outcome.stderr
    assert path.stat().st_size < 10**6
    assert outcome.report["problems"][-1]["step"] == "size" and outcome.report["fingerprint"]


def test_doctors_findings_from_a_childs_output_are_scrubbed(tmp_path, monkeypatch):
    line = f"python: symbol lookup error: /srv/password={SECRET}/libgrid.so: undefined symbol: cell"
    (tmp_path / "lazy.py").write_text(f"import os; os.write(2, {line.encode()!r}); os._exit(127)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    [failure] = examine_loading(("lazy",), 30)["failures"]

    [finding] = failure["findings"]
    words = " ".join([finding["summary"], *finding["evidence"], finding["advice"]])
    assert finding["id"] == "missing-symbol" and "[removed]" in words and SECRET not in words


def test_a_fingerprint_does_not_depend_on_a_secret():
    one, other = (
        finish(Facts(blank_report("crash") | {"message": f"cannot reach pg://ann:{secret}@db"}))
        for secret in ("plumkettle", "pearteapot")
    )
    assert one["fingerprint"] == other["fingerprint"] and "cannot reach" in one["signature"]
