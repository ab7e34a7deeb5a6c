import resource
import sys
import textwrap

import harness
import pytest
from cases import runner

resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))


@pytest.fixture
def cli(tmp_path):
    """Run the crashguard command in the test's folder."""

    def run(*arguments, **options):
        return harness.run([*harness.COMMAND, *arguments], tmp_path, **options)

    return run


@pytest.fixture
def python(tmp_path):
    """Run a script as app.py in the test's folder. `launcher` replaces the interpreter's command."""

    def run(script, *arguments, launcher=(sys.executable,), **options):
        (tmp_path / "app.py").write_text(textwrap.dedent(script))
        return harness.run([*launcher, "app.py", *arguments], tmp_path, **options)

    return run


@pytest.fixture(scope="session")
def case_libraries(tmp_path_factory):
    """A folder with the libraries of tests/cases/native."""
    return runner.build_libraries(tmp_path_factory.mktemp("libraries"))
