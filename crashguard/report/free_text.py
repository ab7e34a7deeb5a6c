"""Thin out the program's own text in a report that is to be shared: a secret may have no name and no form."""

from __future__ import annotations

import json
import re
from functools import cache

from crashguard.report.random_words import WORD, mask_random
from crashguard.report.roles import all_stacks
from crashguard.report.secret_names import reads_as_words
from crashguard.report.secrets import LITERAL_OR_COMMENT, REMOVED, renew_signature, rewrite
from crashguard.report.types import PythonFrame, ReportData

_OPTION = re.compile(r"--[\w.-]+=?|-[A-Za-z]|\+?[A-Za-z_][\w.]*=")


def thin_out(report: ReportData) -> None:
    """In place. Leave out what a maintainer can do without, and mask random words in the rest."""
    _leave_out(report)
    needed = _needed_words(report)
    mask = cache(lambda text: mask_random(text, needed))
    rewrite(report, mask, mask, lambda _, value: mask(value), lambda argv: [*map(mask, argv)])
    if folder := report["process"].get("working_directory"):
        report["process"]["working_directory"] = mask(folder)
    for frame in _python_frames(report):
        for local in frame["locals"] or ():
            if "[" in local["name"]:  # A dict's key is data.
                local["name"] = mask(local["name"])
    renew_signature(report)


def masked_text(text: str, report: ReportData) -> str:
    return mask_random(text, _needed_words(report))


def _leave_out(report: ReportData) -> None:
    process = report["process"]
    if (parent := process.get("parent")) and parent["command"]:
        parent["command"] = parent["command"][0].split()[:1] or None  # A process's title is one argument.
    if argv := process.get("command"):
        process["command"] = [argv[0], *map(_argument, argv, argv[1:])]
    for frame in _python_frames(report):
        frame["source"] = frame["source"] and _without_comment(frame["source"])
        for local in frame["locals"] or ():
            local["value"] = local["value"] and re.sub(LITERAL_OR_COMMENT, _literal, local["value"])


def _python_frames(report: ReportData) -> list[PythonFrame]:
    return [frame for stack in all_stacks(report) for frame in stack if frame["kind"] == "python"]


def _argument(before: str, word: str) -> str:
    if before == "-m" or (before == "-c" and "import " in word):
        return word
    option = match[0] if (match := _OPTION.match(word)) else ""
    value = word[len(option) :]
    may_be_password = (option or before) in ("-p", "-P") and not value.isdigit()
    is_kept = not value or (not may_be_password and all(map(reads_as_words, value.split("::"))))
    return word if is_kept else option + REMOVED


def _without_comment(line: str) -> str:
    return re.sub(LITERAL_OR_COMMENT, lambda part: part[0] if part[1] else "", line).rstrip() or line


def _literal(part: re.Match[str]) -> str:
    return part[0] if not part[1] or reads_as_words(part[0][1:-1]) else f"{part[1]}{REMOVED}{part[1]}"


def _needed_words(report: ReportData) -> set[str]:
    frames = (frame for stack in all_stacks(report) for frame in stack if frame["kind"] != "gap")
    names = {name for frame in frames for name in (frame["function"], frame["file"])}
    names.update(re.findall(r"[Ss]ymbol(?: not found)?\W{1,4}(\w+)", report["message"] or ""))
    facts = [report["libraries"], report["python"], report.get("loader_history"), [*names]]
    return set(WORD.findall(json.dumps(facts)))
