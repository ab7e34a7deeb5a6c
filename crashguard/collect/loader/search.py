"""Repeat the loader's search for a library and its dependencies, without loading anything (ld.so(8)).

glibc tries the DT_RPATH of the library that asks and of those that loaded it, LD_LIBRARY_PATH, the DT_RUNPATH
of the one that asks, ld.so.cache and the system's folders. musl (ldso/dynlink.c) starts with LD_LIBRARY_PATH,
inherits DT_RUNPATH too, and has no cache. The glibc-hwcaps subfolders are left out.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from os.path import basename, dirname

from crashguard.binaries.source import file_start
from crashguard.collect.loader.flaws import is_passed_over, own_c_library
from crashguard.collect.loader.loaded import Loaded
from crashguard.collect.loader.tokens import expanded, run_path_entries
from crashguard.facts.loader import ALREADY_LOADED, Place

MAX_LIBRARIES = 2000
MAX_CACHE_BYTES = 16 << 20

_CACHE = "/etc/ld.so.cache"


@dataclass
class Lookup:
    """What the loader makes of one name."""

    name: str
    parent: Lookup | None  # The library that asks for it.
    path: str | None = None
    source: str | None = None  # How it was found.
    searched: list[Place] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    needed: list[str] = field(default_factory=list)
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] | None = None

    def lineage(self) -> Iterator[Lookup]:
        """This library, the one that asked for it, and so on out to the executable."""
        yield self
        if self.parent:
            yield from self.parent.lineage()


@cache
def cached_libraries() -> list[str]:
    """The paths in ld.so.cache. Every version of the format keeps them as plain strings."""
    return [os.fsdecode(path) for path in re.findall(rb"/[ -~]+(?=\0)", file_start(_CACHE, MAX_CACHE_BYTES))]


@cache
def system_folders() -> tuple[str, ...]:
    if own_c_library() == "musl":
        listed = file_start(f"/etc/ld-musl-{os.uname().machine}.path", 65_536).decode(errors="replace")
        return tuple(re.findall(r"[^:\n]+", listed)) or ("/lib", "/usr/local/lib", "/usr/lib")
    triplet = getattr(sys.implementation, "_multiarch", "")
    if triplet and os.path.isdir(f"/usr/lib/{triplet}"):  # Debian's layout.
        return f"/lib/{triplet}", f"/usr/lib/{triplet}", "/lib", "/usr/lib"
    return ("/lib64", "/usr/lib64") if os.path.exists("/usr/lib64/libc.so.6") else ("/lib", "/usr/lib")


class Search:
    def __init__(self, loaded: Loaded, working_directory: str) -> None:
        self.loaded = loaded
        self.working_directory = working_directory

    def absolute(self, path: str) -> str:
        joined = os.path.join(self.working_directory, path)
        # Dropping "x/.." is wrong where x is a link.
        real_folder = os.path.realpath(dirname(joined)) if "/.." in joined else dirname(joined)
        return os.path.normpath(os.path.join(real_folder, basename(joined)))

    def path_named(self, name: str, asker: Lookup | None) -> str:
        """The file that a name with a slash stands for."""
        return self.absolute(expanded(name, asker.path if asker else None, self.loaded.variables))

    def library_path(self) -> tuple[str, ...]:
        """The folders of LD_LIBRARY_PATH, in which $ORIGIN is the executable's."""
        listed = self.loaded.variables.get("LD_LIBRARY_PATH")
        entries = re.split("[:;]", listed) if listed else []
        return self._folders(
            expanded(each, self.loaded.executable, self.loaded.variables) for each in entries
        )

    def _run_path(self, listed: str, owner: str) -> tuple[str, ...]:
        return self._folders(run_path_entries(listed, owner, self.loaded.variables))

    def _folders(self, entries: Iterable[str]) -> tuple[str, ...]:
        """An empty entry means the working folder."""
        return tuple(dict.fromkeys(self.absolute(os.path.join(entry, ".")) for entry in entries))

    def caller(self, path: str | None) -> Lookup | None:
        """The loaded library that calls `dlopen`, under the executable, whose RPATH counts for all."""
        lookup = None
        for each in dict.fromkeys([self.loaded.executable, path]):
            if each:
                lookup = self._settle(Lookup(each, lookup), each, ALREADY_LOADED)
        return lookup

    def tree(self, name: str, caller: Lookup | None) -> list[Lookup]:
        """The library and all that it needs, each once, breadth first as the loader goes."""
        lookups = [self.find(name, caller)]
        seen = {name}
        for lookup in lookups:
            for needed in lookup.needed:
                if needed not in seen and len(lookups) < MAX_LIBRARIES:
                    seen.add(needed)
                    lookups.append(self.find(needed, lookup))
        return lookups

    def find(self, name: str, parent: Lookup | None) -> Lookup:
        lookup = Lookup(name, parent)
        if name in self.loaded.by_name:
            return self._settle(lookup, self.loaded.by_name[name], ALREADY_LOADED)
        if "/" in name:
            self._try(lookup, self.path_named(name, parent), None)
            return lookup
        for place in self._places(parent):
            lookup.searched.append(place)
            candidates = [os.path.join(folder, name) for folder in place.folders]
            if place.source == _CACHE:
                candidates = [path for path in cached_libraries() if basename(path) == name]
            if any(self._try(lookup, path, place.source) for path in candidates):
                break
        return lookup

    def _places(self, parent: Lookup | None) -> list[Place]:
        askers = list(parent.lineage()) if parent else []
        rpaths = [Place(f"the RPATH of {basename(each.name)}", each.rpath) for each in askers]
        runpaths = [Place(f"the RUNPATH of {basename(each.name)}", each.runpath or ()) for each in askers]
        variable = Place("LD_LIBRARY_PATH", self.library_path())
        system = Place("the system's folders", system_folders())
        if own_c_library() == "musl":
            places = [variable, *chain.from_iterable(zip(rpaths, runpaths, strict=True)), system]
        else:
            inherited = rpaths if parent and parent.runpath is None else []
            places = [*inherited, variable, *runpaths[:1], Place(_CACHE, ()), system]
        return [place for place in places if place.folders or place.source == _CACHE]

    def _try(self, lookup: Lookup, path: str, source: str | None) -> bool:
        if not os.path.exists(path):
            return False
        if is_passed_over(path):
            lookup.passed_over.append(path)
            return False
        self._settle(lookup, path, source)
        return True

    def _settle(self, lookup: Lookup, path: str, source: str | None) -> Lookup:
        lookup.path, lookup.source = path, source
        if image := self.loaded.image(path):
            lookup.needed = image.needed
            lookup.rpath = self._run_path(image.rpath or "", path)
            lookup.runpath = None if image.runpath is None else self._run_path(image.runpath, path)
        return lookup
