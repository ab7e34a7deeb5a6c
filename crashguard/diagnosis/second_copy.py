"""Two copies of any library, where one was handed the other's work. duplicate_runtime.py asks."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise
from os.path import basename

from crashguard.diagnosis import install_commands as commands
from crashguard.diagnosis import loader_words as words
from crashguard.facts import Facts
from crashguard.facts.builds import CopyTie, SecondCopy
from crashguard.facts.loader import library_stem
from crashguard.facts.symptoms import symptom_of
from crashguard.report.findings import DUPLICATE_RUNTIME
from crashguard.report.roles import is_significant
from crashguard.report.types import Confidence, Finding

# To name a library that is built into both extensions. The prefixes are those of its public headers.
_PREFIXES = ((r"xml[A-Z]", "libxml2"), (r"H5", "HDF5"), (r"sqlite3", "SQLite"), (r"GEOS", "GEOS"))
_TIES: dict[CopyTie, str] = {
    "object": "The crashed code has in hand an object that points into {other}, and so was made there.",
    "wrapper": "The crashed code works on what a Python {type} holds, which the copy in {other} made.",
    "api": "{caller} took what a Python {type} holds from the copy in {other}, and passed it to this one.",
    "linked": "{caller} is linked to {other}, and calls another package's library that uses {library}.",
    "stack": "Both copies are running on the crashed stack.",
    "nearby": "An object that the copy in {other} made is on the stack, perhaps from an earlier call.",
}


def met_copy(facts: Facts) -> Finding | None:
    found = facts.loader.second_copy
    if not found or not (confidence := _confidence(found, facts)):
        return None
    name, places = _library_name(found), [found.library, found.other]
    advice = _advice(name, places, facts)
    if found.tie == "linked" and (command := commands.upgrade(facts.loader.installs.get(found.other))):
        package = words.package_name(found.other, facts)
        advice = (
            f"Take a release of {package} whose libraries have other names: {command}. Failing that: {advice}"
        )
    return DUPLICATE_RUNTIME.finding(
        confidence,
        f"The process holds two copies of {name}, in {' and in '.join(_told_apart(places, facts))}, "
        "and one was handed the other's work.",
        _evidence(found, facts),
        advice,
        places,
    )


def _evidence(found: SecondCopy, facts: Facts) -> Iterator[str]:
    places = [found.library, found.other]
    if found.functions:
        callers = (frame["library"] for frame in facts.native_run if is_significant(frame, facts.report))
        user = next((path for path in callers if path and "-packages/" in path and path not in places), None)
        under = f", under {words.short(user, facts)}" if user else ""
        yield f"The crash is in {words.full(found.library, facts)}{under}."
        build = ", in another version or build" if found.do_differ else ""
        yield f"{words.full(found.other, facts)} also defines {', '.join(found.functions)}{build}."
    caller = words.short(found.caller, facts) if found.caller else None
    names = {"library": basename(found.library), "other": basename(found.other)}
    yield _TIES[found.tie].format(**names, caller=caller, type=found.type_name)
    if built_in := [name for name in names.values() if not name.startswith("lib")]:
        yield f"The library is built into {' and '.join(built_in)}."


def _confidence(found: SecondCopy, facts: Facts) -> Confidence | None:
    places = {found.library, found.other}
    if any(each.tie and {each.own.library, each.bound.library} == places for each in facts.loader.clashes):
        return None  # The loader mixed them, and symbol-clash says how.
    owner = words.owner(found.library, facts)
    if owner and owner == words.owner(found.other, facts):
        return None  # One package's modules come from one build.
    if found.tie == "nearby":
        return "low" if found.do_differ and symptom_of(facts) not in ("null-access", "null-call") else None
    return "high" if found.do_differ and found.tie in ("object", "wrapper", "api") else "medium"


def _library_name(found: SecondCopy) -> str:
    stems = [library_stem(path) for path in (found.library, found.other)]
    function = next(iter(found.functions), "")
    known = (name for prefix, name in _PREFIXES if re.match(prefix, function))
    shared = (stem for stem in stems if stem.startswith("lib"))
    return next(known, None) or next(shared, f"the library of {function}")


def _told_apart(paths: list[str], facts: Facts) -> list[str]:
    names = [words.short(path, facts) for path in paths]
    return names if len(set(names)) == len(names) else ["/".join(path.split("/")[-2:]) for path in paths]


def _advice(name: str, paths: list[str], facts: Facts) -> str:
    """What came with the system or from conda already takes the shared copy."""
    installs = [facts.loader.installs.get(path) for path in paths]
    wheels = [each for each in installs if each and each.name and each.tool in ("pip", "uv")]
    if not wheels:
        return f"Build both against one shared {name}, or never pass the objects of one to the other."
    names = " and ".join(each.package["name"] for each in wheels)
    return (
        f"Build {names} against the system's {name}, which needs a compiler and its headers"
        f"{commands.ending(commands.rebuild(*wheels))} Or take both from conda-forge, where they share one."
    )


def refused_copy(facts: Facts) -> Finding | None:
    """A package has compared its copy with another's, and will not start."""
    unfit = words.unfit(facts)
    if not unfit or unfit.error.kind != "two-copies":
        return None
    error, paths = unfit.error, [unfit.extension or "", unfit.provider or ""]
    user, provider = (words.owner(path, facts) for path in paths)
    return DUPLICATE_RUNTIME.finding(
        "high",
        f"{user or error.user} and {provider or error.provider} use different copies of {error.subject}.",
        [f"It said: {error.text}"],
        _advice(error.subject or "", paths, facts),
        paths,
    )


def copies_in_log(facts: Facts) -> Finding | None:
    """A log has only names: one library calls straight into another version of itself."""
    frames = [frame for frame in facts.native_run if is_significant(frame, facts.report)]
    paths = [frame["library"] or "" for frame in frames] if facts.report["origin"] == "log" else []
    for callee, caller in pairwise(paths):
        name = library_stem(callee)
        are_versions = basename(callee) != basename(caller) and name == library_stem(caller)
        if are_versions and name.startswith("lib") and not basename(caller).startswith(basename(callee)):
            return DUPLICATE_RUNTIME.finding(
                "medium",
                f"The process holds two copies of {name}: {basename(callee)} and {basename(caller)}.",
                [f"On the crashed stack, {caller} calls into {callee}."],
                _advice(name, [], facts),
                [callee, caller],
            )
    return None
