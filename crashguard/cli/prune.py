"""`crashguard prune`: delete old reports."""

from __future__ import annotations

from crashguard.cli._arguments import Parser
from crashguard.render.terminal import note, printable
from crashguard.report.words import byte_size, counted
from crashguard.store.pruning import prune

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
    pruned = prune(options.dir, None if options.all else options.older_than, dry_run=options.dry_run)
    for file in pruned.gone if options.dry_run else ():
        print(printable(str(options.dir / file.name)))
    for file, error in pruned.stuck:
        note(f"{file.name} cannot be deleted: {error.strerror}")
    amount = f"{counted(len(pruned.gone), 'file')} ({byte_size(sum(file.size for file in pruned.gone))})"
    verb = "Would delete" if options.dry_run else "Deleted"
    print(printable(f"{verb} {amount} from {options.dir}, leaving {pruned.left:,}."))
    return 1 if pruned.stuck else 0
