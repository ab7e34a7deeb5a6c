"""Find the library that should have had a symbol, what it has instead, and any library that does have it."""

from __future__ import annotations

import contextlib
import glob
import os
import re
from itertools import islice
from os.path import dirname

from crashguard.binaries.elf.dynamic import Image
from crashguard.binaries.source import CorruptError
from crashguard.collect.loader.flaws import flaw_of
from crashguard.collect.loader.nearby import copies_of
from crashguard.collect.loader.search import Lookup, Search
from crashguard.facts.loader import LoadFailure, library_stem
from crashguard.report.roles import is_runtime
from crashguard.symbols.demangle import demangle, without_arguments
from crashguard.target.process import Target

MAX_CANDIDATES = 200
MAX_SIBLINGS = 300
MIN_RELATIVES = 3


def examine_symbol(
    failure: LoadFailure, subject: Lookup, tree: list[Lookup], search: Search, target: Target
) -> None:
    name, version = failure.error.symbol or "", failure.error.version
    failure.symbol = demangle(name)
    by_name = {each.name: each for each in tree}
    reach = [subject]
    for lookup in reach:
        known = {each.name for each in reach}
        reach += [by_name[needed] for needed in lookup.needed if needed in by_name and needed not in known]
    dependencies = {each.path: each for each in reach[1:] if each.path}
    failure.dependencies = [
        path for path, each in dependencies.items() if each.name in subject.needed and not is_runtime(path)
    ]
    with contextlib.suppress(CorruptError):
        _find_provider(failure, subject, dependencies, search)
    names = [
        each.name for path, each in dependencies.items() if path == failure.provider or not is_runtime(path)
    ]
    near = [subject.path] if subject.path else []
    copies = copies_of(names, [*near, *failure.dependencies], search, target) if names else []
    siblings = sorted(each for path in near for each in glob.glob(f"{glob.escape(dirname(path))}/*.so*"))
    for path in dict.fromkeys([*copies, *search.loaded.by_path, *siblings[:MAX_SIBLINGS]]):
        image = search.loaded.image(path)
        if image and image.definitions(name) and version in (None, *image.versions()) and not flaw_of(path):
            failure.remedies.append(path)
    # Another copy of a dependency has the symbol, so that is the one that fell short.
    stems = set(map(library_stem, failure.remedies))
    failure.provider = failure.provider or next(
        (path for path in dependencies if library_stem(path) in stems), None
    )
    if failure.provider in dependencies:
        failure.provider_source = dependencies[failure.provider].source


def _find_provider(
    failure: LoadFailure, subject: Lookup, dependencies: dict[str, Lookup], search: Search
) -> None:
    """By the version's Verneed, else by a definition of the same name, else by most names of its family."""
    name = failure.error.symbol or ""
    candidates = list(dependencies)
    needer = search.loaded.image(subject.path) if subject.path else None
    if needer and failure.error.version:
        owners = [
            file for file, versions in needer.needed_versions().items() if failure.error.version in versions
        ]
        candidates = [path for path, each in dependencies.items() if each.name in owners] or candidates
        failure.provider = candidates[0] if owners and len(candidates) == 1 else None
    most = MIN_RELATIVES - 1
    for path in candidates:
        if not (image := search.loaded.image(path)):
            continue
        strings = image.strings()
        namesakes = [demangle(each) for each in _defined_with(_core(name), image, strings)]
        if offered := [each for each in namesakes if _bare(each) == _bare(demangle(name))]:
            failure.provider, failure.offered = path, list(dict.fromkeys(offered))
            return
        relatives = 0 if is_runtime(path) else len(_defined_with(_family(name), image, strings))
        if relatives > most:
            failure.provider, most = path, relatives


def _bare(function: str) -> str:
    return re.sub(r"\[abi:\w+\]", "", without_arguments(function))


def _scopes(mangled: str) -> list[str]:
    """The leading <source-name>s (Itanium C++ ABI, 5.1): 6tensor and 6resize for _ZN6tensor6resizeEl."""
    start = re.match(r"_Z(?:T[VIS]|GV)?(?:N[rVK]*[RO]?)?", mangled)
    rest = mangled[start.end() :] if start else ""
    parts = []
    while length := re.match(r"\d{1,4}", rest):
        end = length.end() + int(length[0])
        parts.append(rest[:end])
        rest = rest[end:] if start and "N" in start[0] else ""
    return parts


def _core(name: str) -> str:
    """What every spelling of the name holds, whether it is compiled as C or as C++."""
    return "".join(_scopes(name)).lstrip("0123456789") or name


def _family(name: str) -> str:
    """The start that a library's names tend to share: a namespace, or a prefix such as cblas_ or cudnn."""
    if scopes := _scopes(name):
        return f"_ZN{scopes[0]}"
    prefix = re.match(r"_*[A-Za-z][a-z0-9]{2,}(?=[A-Z])|_*[A-Za-z0-9]{2,}_", name)
    return f"\0{prefix[0]}" if prefix else name


def _defined_with(part: str, image: Image, strings: bytes) -> list[str]:
    names = []
    for match in islice(re.finditer(re.escape(os.fsencode(part)), strings), MAX_CANDIDATES):
        start = strings.rfind(b"\0", 0, match.end()) + 1
        names.append(os.fsdecode(strings[start : strings.find(b"\0", match.end())]))
    return [name for name in names if image.definitions(name)]
