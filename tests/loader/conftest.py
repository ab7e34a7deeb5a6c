import re
import shlex
import textwrap
from pathlib import Path

import harness
import pytest


@pytest.fixture
def build(tmp_path):
    """Build a library from a source text. Its soname is its file's name, and it has no search path."""

    def build(name, source, *flags, language="c"):
        file = tmp_path / "src" / f"{name.replace('/', '_')}.{language}"
        file.parent.mkdir(exist_ok=True)
        file.write_text(textwrap.dedent(source))
        naming = (f"-Wl,-soname,{Path(name).name}", "-Wl,--no-as-needed")
        return harness.compile_library(file, tmp_path / name, *naming, *flags, "-ldl")

    return build


@pytest.fixture
def guarded(python):
    """Run a script with crashguard installed and `ctypes` imported, and no loader variable set."""

    def run(script, env=None, traced=False):
        env = dict.fromkeys(("LD_LIBRARY_PATH", "LD_PRELOAD", "GLIBC_TUNABLES")) | (env or {})
        options = {"launcher": [*harness.COMMAND, "run", "--trace-loader"]} if traced else {}
        start = "import crashguard, ctypes; crashguard.install()\n"
        return python(start + textwrap.dedent(script), env=env, **options)

    return run


class Diagnosis:
    """A report's first finding."""

    def __init__(self, report):
        assert report["findings"], report["problems"]
        assert not [each for each in report["problems"] if each["step"].startswith(("loader", "rule"))]
        first = report["findings"][0]
        self.id, self.confidence, self.summary = first["id"], first["confidence"], first["summary"]
        self.advice = first["advice"] or ""
        self.evidence = "\n".join(first["evidence"])
        self.settings = [
            dict(word.split("=", 1) for word in shlex.split(quoted))
            for quoted in re.findall(r"`([A-Z_]+=[^`]+)`", self.advice)
        ]


@pytest.fixture
def diagnosis():
    return lambda outcome: Diagnosis(outcome.report)


@pytest.fixture
def loader_findings():
    """The findings about the loader, at any confidence and in any place."""
    ids = ("failed-load", "symbol-clash", "duplicate-runtime", "library-changed", "library-unloaded")
    return lambda outcome: [each for each in outcome.report["findings"] if each["id"] in ids]
