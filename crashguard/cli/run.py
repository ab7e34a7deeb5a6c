"""crashguard run: start a program with crashguard on.

Its imports add to every program's start-up, so it reads its own options, without argparse.
"""

import os
import sys

from crashguard import launch
from crashguard.report.errors import InputError
from crashguard.runtime import settings

USAGE = """\
usage: crashguard run [OPTIONS] script.py | -m module | -c code | command [ARGUMENTS]

Run a script, module or command with crashguard on, in every Python process that it starts.

options:
  --watch                stay as the parent, to report a SIGKILL, such as the kernel's OOM kill
  --hang SECONDS         write a report when no Python thread has moved for so long
  --dump-on TERM,USR1    write a report when one of these signals comes
  --trace-loader         add the history of library loads and searches to any report
  --guard-heap[=before]  stop at the access that damages the heap; "before" catches those ahead of a block
  --repeat N             run up to N times, and count the crashes

After these, a word that is an option, ends in .py or names a file that is not executable goes to Python.
Anything else, and anything after --, is a command."""

MAX_REPEATS = 1_000_000

_FLAGS = ("--watch", "--trace-loader")
_WITH_VALUE = ("--hang", "--dump-on", "--repeat")
_PYTHON_LONG = ("--check-hash-based-pycs", "--version", "--help-env", "--help-xoptions", "--help-all")
_PYTHON_SHORT = "bBcdEiImOPqRsStuvVWxX"


def main(arguments: list[str]) -> int:
    options, words = _split(arguments)
    if "--help" in options:
        print(USAGE)
        return 0
    command = _command(words)
    times = _count(options["--repeat"]) if "--repeat" in options else None
    env = launch.original_environment()
    if not settings.is_switched_off():
        given = dict(env)
        _turn_on(env, options)
        if command[0] != sys.executable and launch.RUN_VARIABLE not in env:  # Else --repeat has said it.
            from crashguard.launch.other_python import warn_if_uncovered

            warn_if_uncovered(command, given)
    if times:
        from crashguard.experiments.repeat import repeat

        watcher = [sys.executable, "-m", "crashguard", "run", "--watch", "--"] if "--watch" in options else []
        return repeat([*watcher, *command], env, times)
    if "--watch" in options and not settings.is_switched_off():
        if sys.platform != "linux":
            raise InputError("--watch needs Linux")
        from crashguard.launch.watch import watch

        watch(command, env)
    return launch.execute(command, env)


def _split(arguments: list[str]) -> tuple[dict[str, str], list[str]]:
    options, words = {}, list(arguments)
    while words and words[0] != "--" and (words[0].startswith("--") or words[0] == "-h"):
        name, equals, value = words[0].partition("=")
        if name in _PYTHON_LONG:
            break
        del words[0]
        if name in _WITH_VALUE:
            if not equals and not words:
                raise _misuse(f"{name} needs a value")
            options[name] = value if equals else words.pop(0)
        elif name == "--guard-heap":
            if equals and value not in ("before", "after"):
                raise _misuse(f"--guard-heap takes 'before' or 'after', not {value!r}")
            options[name] = value or "after"
        elif name in (*_FLAGS, "--help", "-h") and not equals:
            options["--help" if name == "-h" else name] = ""
        else:
            raise _misuse(f"{name} takes no value" if name in _FLAGS else f"unknown option {name}")
    return options, words


def _command(words: list[str]) -> list[str]:
    if not words or words == ["--"]:
        raise _misuse("name a script, a module or a command to run")
    first = words[0]
    if first == "--":
        return words[1:]
    if first.startswith("-"):
        _check_python_options(words)
    elif first.endswith(".py"):
        if not os.path.exists(first):
            raise InputError(f"{first}: no such script")
    elif not (os.path.isfile(first) and not os.access(first, os.X_OK)) and not _is_runnable_folder(first):
        return words
    return [sys.executable, *words]


def _is_runnable_folder(path: str) -> bool:
    return os.path.isfile(os.path.join(path, "__main__.py"))


def _check_python_options(words: list[str]) -> None:
    remaining = iter(words)
    for word in remaining:
        if not word.startswith("-") or word.startswith("--") or word == "-":
            return
        for position, letter in enumerate(word[1:], start=2):
            if letter not in _PYTHON_SHORT:
                raise _misuse(f"unknown option -{letter}")
            if letter == "S":
                settings.warn("Python's -S keeps crashguard from starting; call crashguard.install() instead")
            if letter in "cmWX":
                if position == len(word) and next(remaining, None) is None:
                    raise _misuse(f"-{letter} needs a value")
                if letter in "cm":
                    return
                break


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 9 and 0 < int(text) <= MAX_REPEATS):
        raise _misuse(f"--repeat takes a whole number from 1 to {MAX_REPEATS:,}, not {text!r}")
    return int(text)


def _turn_on(env: dict[str, str], options: dict[str, str]) -> None:
    launch.turn_on(env)
    if "--hang" in options or "--dump-on" in options:
        from crashguard.runtime import stalls

        try:
            env |= stalls.variables_for(options.get("--hang"), options.get("--dump-on"))
        except ValueError as error:
            raise _misuse(str(error)) from None
    if "--guard-heap" in options:
        from crashguard.launch import guard_heap

        guard_heap.enable(env, options["--guard-heap"])
    if "--trace-loader" in options:
        from crashguard.launch import loader_trace

        loader_trace.enable(env)


def _misuse(text: str) -> InputError:
    return InputError(f"{text}; see crashguard run --help")
