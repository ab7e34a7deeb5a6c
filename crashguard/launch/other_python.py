"""Tell the user when the command given to `crashguard run` is a Python that lacks crashguard."""

import os
import sys

from crashguard.runtime import settings

SECONDS_TO_ANSWER = 2.0
MAX_HOPS = 8  # Through scripts and `env`.

_OLDEST = (3, 10)
_ENV_OPTIONS_WITH_VALUE = ("-u", "--unset")
# Any Python can run this. The first entry of the path is the working folder.
_QUESTION = """
import os, sys
def has(name): return int(any(os.path.exists(os.path.join(each, name)) for each in sys.path if each))
found = has("crashguard.pth"), has("crashguard/__init__.py") or has("crashguard/__init__.pyc")
sys.stdout.write("\\n%d %d %d %d %s" % (found + sys.version_info[:2] + (sys.executable,)))
"""


def warn_if_uncovered(command: list[str], env: dict[str, str]) -> None:
    """Says nothing where it cannot be sure."""
    env = dict(env)
    python = _python_behind(command, env)
    if python and not _is_this_python(python) and (complaint := _complaint_about(python, env)):
        settings.warn(complaint)


def _python_behind(words: list[str], env: dict[str, str]) -> "str | None":
    for _ in range(MAX_HOPS):
        if not words or not (path := _find(words[0], env)):
            return None
        name = os.path.basename(path)
        if name.rstrip("0123456789.td") in ("python", "pypy"):
            return path
        words = _command_of_env(words[1:], env) if name == "env" else _interpreter_of(path)
    return None


def _find(name: str, env: dict[str, str]) -> "str | None":
    """As `shutil.which`, which is slow to import."""
    folders = [""] if os.sep in name else env.get("PATH", os.defpath).split(os.pathsep)
    paths = (os.path.join(folder or os.curdir, name) for folder in folders)
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)


def _interpreter_of(script: str) -> list[str]:
    try:
        with open(script, "rb") as file:
            line = file.readline(256)
    except OSError:
        return []
    return os.fsdecode(line[2:]).split() if line.startswith(b"#!") else []


def _command_of_env(words: list[str], env: dict[str, str]) -> list[str]:
    """Applies its changes to `env`. Nothing, after an option that is not known here."""
    while words:
        word, *words = words
        if word in _ENV_OPTIONS_WITH_VALUE and words:
            env.pop(words.pop(0), None)
        elif word.startswith("-S"):
            words = " ".join([word[2:], *words]).split()
        elif word.startswith("-") and word != "--":
            return []
        elif "=" in word:
            name, _, env[name] = word.partition("=")
        elif word != "--":
            return [word, *words]
    return []


def _is_this_python(path: str) -> bool:
    """An environment's Python is a link to the base's, so the folder counts too."""
    folders = (os.path.realpath(os.path.dirname(each)) for each in (path, sys.executable))
    return len(set(folders)) == 1 and os.path.realpath(path) == os.path.realpath(sys.executable)


def _complaint_about(python: str, env: dict[str, str]) -> "str | None":
    """Only it knows its path: it may be pyenv's script, or see the user's or the system's packages."""
    import shlex
    import subprocess

    try:
        answer = subprocess.run(
            [python, "-B", "-c", _QUESTION],
            env=env | {"CRASHGUARD": "0"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            timeout=SECONDS_TO_ANSWER,
        ).stdout
        *numbers, executable = os.fsdecode(answer.rpartition(b"\n")[2]).split(" ", 4)
        has_start_up_file, has_package, major, minor = map(int, numbers)
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return None
    executable = shlex.quote(executable)
    if has_start_up_file:
        return None
    if (major, minor) < _OLDEST:
        return (
            f"{executable} gets no reports: it is Python {major}.{minor}, and crashguard needs 3.10 or later"
        )
    if has_package:
        return f"{executable} has no crashguard.pth, so only programs that call install() are covered"
    return f"this Python gets no reports until you run: {executable} -m pip install crashguard"
