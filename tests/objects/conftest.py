import importlib.util
import textwrap

import pytest
from harness import crashed_thread


@pytest.fixture
def frames_after(python):
    """Crash a script. Gives each function's locals by name; of several frames, the innermost's."""

    def run(script, level=None, **options):
        start = f"import crashguard, os\ncrashguard.install(locals={level!r})\n"
        outcome = python(start + textwrap.dedent(script), **options)
        assert outcome.report["problems"] == []
        run.outcome = outcome
        return {
            frame["function"]: frame["locals"] and {local["name"]: local for local in frame["locals"]}
            for frame in reversed(crashed_thread(outcome.report)["frames"])
            if frame["kind"] == "python"
        }

    return run


@pytest.fixture
def needs():
    """Skip without a package. Only the child imports it."""

    def check(package):
        if importlib.util.find_spec(package) is None:
            pytest.skip(f"{package} is not installed")

    return check
