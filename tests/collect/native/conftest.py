import subprocess
import sysconfig
import textwrap

import harness
import pytest

INCLUDE = f"-I{sysconfig.get_path('include')}"


@pytest.fixture(scope="session")
def compile_in():
    def compile_in(folder, source, output, *flags):
        compiler = "cc" if source.endswith(".c") else "c++"
        command = [compiler, "-fPIC", "-shared", INCLUDE, *flags, source, "-o", output]
        subprocess.run(command, cwd=folder, check=True)

    return compile_in


class Crash:
    def __init__(self, outcome):
        assert outcome.returncode < 0, outcome.stderr
        self.report, self.printed = outcome.report, outcome.stderr
        self.frames = harness.crashed_thread(self.report)["frames"]

    def frame(self, function):
        return next(frame for frame in self.frames if function in (frame["function"] or ""))

    def locals(self, function):
        return {local["name"]: local for local in self.frame(function).get("locals") or ()}

    def values(self, function):
        return {name: local["value"] for name, local in self.locals(function).items()}

    @property
    def faulted(self):
        return [
            each["name"] for frame in self.frames for each in frame.get("locals") or () if each.get("faulted")
        ]

    @property
    def stack(self):
        """As the summary shows it."""
        return self.printed.partition("innermost call first:")[2].partition("\n\n")[0]


@pytest.fixture
def crash(python):
    """Run a script that can import from `folder`."""

    def crash(script, folder=".", **settings):
        start = (
            f"import sys, crashguard; sys.path.append({str(folder)!r}); crashguard.install(**{settings})\n"
        )
        return Crash(python(start + textwrap.dedent(script)))

    return crash
