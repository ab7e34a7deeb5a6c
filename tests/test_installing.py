"""The package works outside the checkout, however it is installed."""

import shutil
import signal
import subprocess
import sys
import sysconfig

import harness
import pytest
from harness import ROOT, crashed_thread, in_order

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
CRASH = "import ctypes; ctypes.string_at(8)"


def call(*command, cwd=None):
    done = harness.run(command, cwd, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def source(tmp_path):
    """The files that a clone would have."""
    folder = tmp_path / "source"
    folder.mkdir()
    for name in ("setup.py", "pyproject.toml", "MANIFEST.in", "README.md", "LICENSE", "crashguard.pth"):
        shutil.copy(ROOT / name, folder)
    for name in ("crashguard", "csrc"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    return folder


def from_wheel_of_sdist(source):
    call(sys.executable, "-c", "from setuptools import build_meta; build_meta.build_sdist('..')", cwd=source)
    [sdist] = source.parent.glob("*.tar.gz")
    shutil.rmtree(source)
    call(*PIP, "wheel", "--no-deps", "--no-build-isolation", sdist, cwd=source.parent)
    return [*source.parent.glob("*.whl")]


def from_git(source):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "Add all"]):
        call("git", *words, cwd=source)
    return [f"git+{source.as_uri()}"]


def editable(source):
    return ["--editable", source]


@pytest.mark.parametrize("origin", [from_wheel_of_sdist, from_git, editable])
def test_install_and_crash(origin, source, tmp_path):
    venv, work = tmp_path / "a venv", tmp_path / "work"
    work.mkdir()
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    python = venv / "bin" / "python"
    [packages] = venv.glob("lib/*/site-packages")
    # The dependencies come from the tests' own environment, so no index is needed.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    options = ["--no-deps", "--no-build-isolation", "--ignore-installed"]
    call(python, *PIP[1:], "install", *options, *origin(source), cwd=work)

    where = harness.run([python, "-c", "import crashguard; print(crashguard.__file__)"], work).stdout
    assert where.startswith(str(tmp_path))
    for command in (
        [python, "-c", f"import crashguard; crashguard.install(); {CRASH}"],
        [python, "-X", "crashguard", "-c", CRASH],
        [venv / "bin" / "crashguard", "run", "-c", CRASH],
    ):
        outcome = harness.run(command, work)
        assert outcome.returncode == -signal.SIGSEGV
        assert in_order(crashed_thread(outcome.report)["frames"], "string_at", "<module>")
        assert outcome.report["problems"] == []
        assert (
            "string_at" in harness.run([venv / "bin" / "crashguard", "show", "--format", "html"], work).stdout
        )
        shutil.rmtree(outcome.folder)
