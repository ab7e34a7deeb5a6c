"""`crashguard prune`: delete old reports."""

from __future__ import annotations

import time

from crashguard.cli._arguments import Parser
from crashguard.cli._reports import note
from crashguard.render.terminal import printable
from crashguard.report.words import byte_size, counted
from crashguard.store.retention import group_of, is_stale_draft, named_like_ours, remove

DEFAULT_DAYS = 30


def main(arguments: list[str]) -> int:
    parser = Parser("prune", epilog="Only files that crashguard named and wrote are deleted.")
    which = parser.add_mutually_exclusive_group()
    which.add_argument(
        "--older-than", type=float, default=DEFAULT_DAYS, metavar="DAYS", help=f"default: {DEFAULT_DAYS}"
    )
    which.add_argument("--all", action="store_true", help="every report, however new")
    parser.add_argument("--dry-run", action="store_true", help="name the files, and delete nothing")
    parser.add_folder()
    options = parser.parse_args(arguments)
    if not options.older_than >= 0:
        parser.error("--older-than takes a number of days, 0 or more")
    limit = time.strftime("%Y%m%dT%H%M%S", time.gmtime(max(time.time() - options.older_than * 86_400, 0)))
    status, ours, gone = 0, 0, []
    for file in named_like_ours(options.dir):
        if group_of(options.dir, file) is None:
            continue
        ours += 1
        if not (options.all or file.stamp <= limit or is_stale_draft(file)):
            continue
        try:
            if options.dry_run:
                print(printable(str(options.dir / file.name)))
            if options.dry_run or remove(options.dir, file):
                gone.append(file)
        except OSError as error:
            note(f"{file.name} cannot be deleted: {error.strerror}")
            status = 1
    amount = f"{counted(len(gone), 'file')} ({byte_size(sum(file.size for file in gone))})"
    verb = "Would delete" if options.dry_run else "Deleted"
    print(printable(f"{verb} {amount} from {options.dir}, leaving {ours - len(gone):,}."))
    return status
