import contextlib
import os
import select
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import harness
import pytest


@pytest.fixture(scope="session")
def faults(tmp_path_factory):
    """The path of faults.c as a library."""
    library = tmp_path_factory.mktemp("faults") / "libfaults.so"
    return str(harness.compile_library(Path(__file__).with_name("faults.c"), library))


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(text))

    return write


class Running(subprocess.Popen):
    """A program in a session of its own, for a test to talk to."""

    def line(self):
        assert select.select([self.stdout], [], [], 60)[0], "it says nothing"
        return self.stdout.readline().decode().strip()

    def ending(self):
        output, errors = self.communicate(timeout=60)
        texts = [(text or b"").decode(errors="replace") for text in (output, errors)]
        return harness.Outcome(self.returncode, *texts, self.folder)


@pytest.fixture
def start(tmp_path, write):
    """Start a script as app.py, with pipes for all streams, under `crashguard run` with these options."""
    started = []

    def start(script, *options, command=None, env=None, **streams):
        write("app.py", script)
        command = command or [*harness.COMMAND, "run", *options, "app.py"]
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
        env = harness.child_environment(tmp_path, env)
        started.append(Running(command, 0, cwd=tmp_path, env=env, start_new_session=True, **streams))
        started[-1].folder = tmp_path / "reports"
        return started[-1]

    yield start
    for program in started:
        with program, contextlib.suppress(ProcessLookupError):
            os.killpg(program.pid, signal.SIGKILL)


WAYS = {
    "run": ([*harness.COMMAND, "run"], {}),
    "x": ([sys.executable, "-X", "crashguard"], {}),
    "env": ([sys.executable], {"CRASHGUARD": "1"}),
}


@pytest.fixture(params=WAYS)
def way(request):
    """Options for the `python` fixture that turn crashguard on from outside."""
    launcher, env = WAYS[request.param]
    return {"launcher": launcher, "env": env}
