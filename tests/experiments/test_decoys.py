"""Changes that seem to cure a program, and do not."""

import pytest

VARIABLE = {"OMP_DYNAMIC": "true"}


def unsettled(outcome):
    """The notes of the experiments, by their change."""
    report = outcome.report
    assert (outcome.returncode, report["cure"]) == (1, None), outcome.stdout
    assert report["findings"][0]["level"] == "symptom"
    assert "crashguard why" not in outcome.stdout
    return {each["change"]: each.get("note", "") for each in report["experiments"]}


def test_a_crash_in_one_run_of_two(why):
    outcome = why("(native.crash if run % 2 else native.use_device)()", env=VARIABLE)
    assert "without OMP_DYNAMIC" in unsettled(outcome)
    assert "It still failed with each of these" in outcome.stdout


def test_a_failure_that_ends_by_itself(why):
    outcome = why("(native.crash if run < 3 else native.use_device)()", env=VARIABLE)
    assert "no longer failed without the change" in unsettled(outcome)["without OMP_DYNAMIC"]


@pytest.mark.parametrize(
    ("script", "note"),
    [
        ("os.environ['OMP_DYNAMIC']; native.crash()", "in another way: KeyError"),
        ("if 'OMP_DYNAMIC' in os.environ:\n native.crash()", "but it never reached app.py:7"),
        (
            "for step in range(5 if 'OMP_DYNAMIC' in os.environ else 2):\n"
            " (native.crash if step == 3 else native.use_device)()",
            "but it came to app.py:7 less often",
        ),
    ],
    ids=["another way", "never", "less often"],
)
def test_a_run_that_stops_short(why, script, note):
    assert unsettled(why(script, env=VARIABLE))["without OMP_DYNAMIC"] == note


def test_another_allocator_only_hides_the_damage(why):
    script = "ctypes.string_at(1 << 30 if 'MALLOC_PERTURB_' in os.environ else id(1), 1)"
    outcome = why(script, env={"MALLOC_PERTURB_": "9"})
    assert unsettled(outcome)["without MALLOC_PERTURB_"] == "another allocator only hides the damage"
    assert "These only hide the failure" in outcome.stdout


def test_a_variable_that_matters_only_by_its_size(why):
    script = "ctypes.string_at(1 << 30 if len(str(os.environ)) > 50_000 else id(1), 1)"
    assert "only hides" in unsettled(why(script, env={"BALLAST": "x" * 50_000}))["without BALLAST"]


def test_an_import_order_that_only_hides_an_overrun(why, tmp_path):
    (tmp_path / "first.py").write_text("import os; os.environ['SHIFTED'] = '1'")
    (tmp_path / "second.py").write_text("loads.ctypes.CDLL('./flawed.so').overrun(b'SHIFTED')")
    (tmp_path / "loads.py").write_text(
        "import ctypes, shutil\ndef own(name): ctypes.CDLL(shutil.copy('flawed.so', f'./{name}.so'))"
    )
    for name in ("first", "second"):
        module = tmp_path / f"{name}.py"
        module.write_text(f"import loads; loads.own('lib{name}')\n{module.read_text()}")
    report = why("import loads, first, second").report
    notes = {each["change"]: each.get("note", "") for each in report["experiments"]}
    assert "only hides" in notes["importing second first"]
    assert (report["findings"][0]["id"], report["cure"]) == ("heap-overflow", None)


def test_a_harmless_bad_read_in_another_library(why):
    script = """
        import shutil
        ctypes.CDLL(shutil.copy("flawed.so", "./libother.so")).read_too_far()
        native.crash()
    """
    assert "bad read elsewhere" in unsettled(why(script))["guarded heap"]


def test_threads_that_have_no_part_in_it(why):
    script = """
        import threading, time
        threading.Thread(target=lambda: [native.nest(9) for _ in iter(int, 1)], daemon=True).start()
        time.sleep(0.02)
        native.crash()
    """
    outcome = why(script)
    assert "one thread at a time in flawed" in unsettled(outcome)
    assert "concurrent-use" not in [each["id"] for each in outcome.report["findings"]]
