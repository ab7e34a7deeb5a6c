"""Which rules a crash loads. conftest.py checks that the others would have found nothing."""

import compileall
import shutil
from pathlib import Path

import pytest

import crashguard


@pytest.fixture
def package(tmp_path):
    """A copy of the package that nothing has imported yet."""
    copy = tmp_path / "site" / "crashguard"
    shutil.copytree(Path(crashguard.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    return copy


def test_an_ordinary_crash_imports_only_its_own_rules(diagnose, package):
    found = diagnose("c.read_at(None)", env={"PYTHONPATH": package.parent})

    assert found.ids == ["null-dereference"]
    imported = {file.name.partition(".")[0] for file in package.glob("diagnosis/__pycache__/*.pyc")}
    assert imported == {"__init__", "rules", "bad_access", "circumstances", "crash_words", "loader_words"}
    assert not list(package.glob("runtime/__pycache__/loader_messages.*"))


@pytest.mark.parametrize(
    ("call", "expected"), [("c.read_at(None)", "null-dereference"), ("c.check(0)", "assertion-failed")]
)
def test_an_install_without_sources_finds_causes(diagnose, package, call, expected):
    assert compileall.compile_dir(package, quiet=1, legacy=True)
    for source in package.rglob("*.py"):
        source.unlink()

    found = diagnose(f"print(crashguard.__file__, flush=True); {call}", env={"PYTHONPATH": package.parent})

    assert found.outcome.stdout == f"{package / '__init__.pyc'}\n"
    assert found.ids == [expected]
