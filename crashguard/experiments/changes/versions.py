"""Bisect the releases of the suspect package, each installed in a temporary folder."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from importlib import metadata

from crashguard.experiments import progress
from crashguard.experiments.change import LAST, Change, Verdict
from crashguard.experiments.conclusion import without_secrets
from crashguard.experiments.hiding import cures
from crashguard.experiments.lab import Lab, Outcome
from crashguard.experiments.narrowing import shortest_start
from crashguard.report.findings import FIXED_IN_VERSION
from crashguard.report.roles import outside_code
from crashguard.report.types import Cure
from crashguard.report.words import clipped

MAX_PACKAGES = 3


def rank(lab: Lab) -> int | None:
    return LAST if lab.tries_versions and lab.clues.kind != "killed" else None


def run(lab: Lab) -> Verdict | None:
    if not (packages := _suspects(lab)):
        progress.say("no package from pip is under suspicion, so there are no other releases to try")
    verdicts = (_Releases(*package, lab).search() for package in packages[:MAX_PACKAGES])
    return next(filter(None, verdicts), None)


def _suspects(lab: Lab) -> list[tuple[str, str, str]]:
    """Names and versions, each with one of its libraries."""
    report = lab.clues.report
    owners = {each["path"]: each["package"] for each in report["libraries"] if "-packages/" in each["path"]}
    found: dict[str, tuple[str, str, str]] = {}
    for path in (*lab.clues.libraries, *(outside_code(report) or [])[::-1]):
        if (
            (package := owners.get(path))
            and package["version"]
            and re.fullmatch(r"\w[\w.-]*", package["name"])
        ):
            found.setdefault(package["name"], (package["name"], package["version"], path))
    return list(found.values())


class _Releases:
    def __init__(self, name: str, version: str, library: str, lab: Lab) -> None:
        self._name, self._version, self._library, self._lab = name, version, library, lab
        self._changes: dict[str, Change | None] = {}

    def search(self) -> Verdict | None:
        listed = re.search(r"Available versions: (.*)", self._pip("index", "versions", self._name) or "")
        releases = listed[1].strip().split(", ") if listed else []  # The newest first.
        newer = tuple(each for each in releases[::-1] if _number(each) > _number(self._version))
        older = tuple(each for each in releases if _number(each) < _number(self._version))
        # If the newest fails in the same way, no fix lies between.
        if newer and self._try(newer[-1]) is not Outcome.SAME and (good := self._nearest(newer)):
            return self._verdict(good, newer, True)
        return self._verdict(good, older, False) if (good := self._nearest(older)) else None

    def _nearest(self, releases: tuple[str, ...]) -> str | None:
        """Steps outwards double, since distant releases may not fit the rest of the environment."""
        start = 0
        for end in _doubling(len(releases)):
            if self._try(releases[end - 1]) is Outcome.PASSED:
                span = releases[start:end]
                return span[shortest_start(span, (), lambda part: self._try(part[-1]) is Outcome.PASSED) - 1]
            start = end
        return None

    def _try(self, release: str) -> Outcome:
        folder = self._lab.runner.folder / f"{self._name}-{len(self._changes)}" / "site-packages"
        if release not in self._changes:
            progress.show(f"installing {self._name} {release} in a temporary folder")
            said = self._pip(
                "install", "--no-deps", "--no-compile", f"--target={folder}", f"{self._name}=={release}"
            )
            path = os.pathsep.join(filter(None, [str(folder), self._lab.runner.variables.get("PYTHONPATH")]))
            self._changes[release] = (
                None if said is None else Change(f"{self._name} {release}", {"PYTHONPATH": path})
            )
        change = self._changes[release]
        outcome = self._lab.screen(change) if change else Outcome.UNCLEAR
        if outcome is not Outcome.PASSED:
            shutil.rmtree(folder, ignore_errors=True)
        return outcome

    def _pip(self, *arguments: str) -> str | None:
        python = self._lab.clues.report["python"].get("executable") or sys.executable
        options = ["--no-input", "--disable-pip-version-check"]
        options += [] if self._was_built_here() else ["--only-binary=:all:"]
        status, output = self._lab.runner.call([python, "-m", "pip", *arguments, *options])
        if status:
            last_line = clipped(without_secrets(output, self._lab).rpartition("\n")[2], 200)
            progress.say(f"pip {arguments[0]} failed for {arguments[-1]}: {last_line}")
        return None if status else output

    def _was_built_here(self) -> bool:
        """Otherwise only wheels are taken, since building a release could take the whole budget."""
        folder = f"{self._library.rpartition('-packages/')[0]}-packages"
        wheels = (
            each.read_text("WHEEL") or "" for each in metadata.distributions(name=self._name, path=[folder])
        )
        return any("-linux_" in wheel for wheel in wheels)

    def _verdict(self, release: str, releases: tuple[str, ...], is_newer: bool) -> Verdict | None:
        lab, change = self._lab, self._changes[release]
        if not change or not cures(lab, change):
            return None
        cause, between = lab.clues.cause, releases[: releases.index(release)]
        neighbour = between and self._changes[between[-1]]
        is_edge = not between or (neighbour and lab.arm(neighbour).outcome is Outcome.SAME)
        which = "first later" if is_newer else "last earlier"
        found = FIXED_IN_VERSION.finding(
            "high",
            f"The program fails with {self._name} {self._version}, and works with {release}.",
            [
                lab.proof(change),
                f"That is the {which} release with which it works."
                if is_edge
                else f"A nearer release may do too: {between[-1]} could not be judged.",
                cause and cause["summary"],
            ],
            f"Upgrade to {self._name} {release}."
            if is_newer
            else f"Go back to {self._name} {release}, and tell its maintainers where the failure began.",
            [self._library],
        )
        packages = (
            each["package"] for each in lab.clues.report["libraries"] if each["path"] == self._library
        )
        installer = (
            "uv pip" if any(each and each["installer"] == "uv" for each in packages) else "python -m pip"
        )
        cure: Cure = {
            "summary": f"Use {self._name} {release}.",
            "command": f"{installer} install {self._name}=={release}",
        }
        return Verdict(found, cure)


def _number(version: str) -> list[int]:
    return [int(each) for each in re.findall(r"\d+", version.partition("+")[0])]


def _doubling(count: int) -> Iterator[int]:
    yield from (1 << power for power in range(count.bit_length()) if 1 << power < count)
    yield from [count] * bool(count)
