"""The `crashguard` command.

Each command is a module here with `main(arguments) -> int`. Only the one that is asked for is imported,
since `run` must add next to nothing to a program's start-up.
"""

import os
import sys

from crashguard._version import VERSION

COMMANDS = {
    "run": "run a script, module or command with crashguard on",
    "show": "print a report, by default the newest",
    "list": "list reports, or count them by fingerprint",
    "prune": "delete old reports",
    "symbolize": "finish a raw record, or improve a report with debug files",
    "doctor": "describe this environment, or say why something does not load",
    "explain": "make a report from a pasted log",
    "issue": "prepare a bug report for the right tracker",
    "send": "send a report to Sentry",
}


def _usage() -> str:
    commands = "\n".join(f"  {name:<11}{purpose}" for name, purpose in COMMANDS.items())
    return (
        "usage: crashguard COMMAND [OPTIONS]\n\n"
        "A crash handler for Python programs that use native code.\n\n"
        f"commands:\n{commands}\n\n"
        "options:\n  --help     this text; after a command, that command's options\n  --version  the version"
    )


def main(argv: list[str] | None = None) -> int:
    command, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if command in ("-h", "--help", "--version"):
        print(f"crashguard {VERSION}" if command == "--version" else _usage())
        return 0
    if command not in COMMANDS:
        print(f"crashguard: unknown command {command!r}; see crashguard --help", file=sys.stderr)
        return 2
    return _dispatch(command, arguments)


def _dispatch(command: str, arguments: list[str]) -> int:
    from crashguard.report.errors import InputError

    try:
        status: int = __import__(f"crashguard.cli.{command}", fromlist=["main"]).main(arguments)
        if sys.stdout:
            sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # As in `crashguard show | head`. Keep Python's last flush quiet too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 141
    except (InputError, OSError) as error:
        from crashguard.render.terminal import printable

        named = isinstance(error, OSError) and error.filename
        text = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and named else str(error)
        print(f"crashguard: {printable(text)}", file=sys.stderr)
        return 2
