"""What the commands share in reading their arguments."""

from __future__ import annotations

import argparse
import io
import sys
from pathlib import Path
from typing import NoReturn

from crashguard.cli import COMMANDS
from crashguard.report.errors import InputError
from crashguard.store.folder import configured_folder, newest


class Parser(argparse.ArgumentParser):
    """A parser whose errors are one line."""

    def __init__(self, command: str, epilog: str | None = None) -> None:
        purpose = COMMANDS[command]
        description = f"{purpose[0].upper()}{purpose[1:]}."
        super().__init__(f"crashguard {command}", description=description, epilog=epilog, allow_abbrev=False)
        if isinstance(sys.stdout, io.TextIOWrapper):  # Reports hold text that the locale may lack.
            sys.stdout.reconfigure(errors="backslashreplace")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")

    def add_folder(self) -> None:
        self.add_argument(
            "--dir",
            type=Path,
            default=configured_folder(),
            help="the report folder (default: $CRASHGUARD_DIR, else $XDG_STATE_HOME/crashguard)",
        )

    def add_report(self) -> None:
        self.add_argument("report", nargs="?", type=Path, metavar="REPORT", help="default: the newest")
        self.add_folder()


def chosen_report(options: argparse.Namespace) -> Path:
    """The file that `add_report`'s arguments name: a path, a name in the folder, or the newest there."""
    folder: Path = options.dir
    named: Path | None = options.report
    if named is None or named.is_dir():
        return newest(named or folder)
    return next((path for path in (named, folder / named, folder / f"{named}.json") if path.exists()), named)
