"""Find a second copy of the library that crashed, even one built into an extension, that has a part in it.

Healthy programs hold many such copies. So this starts from the ties, and then asks if one leads to a copy.
"""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Iterator
from functools import cached_property
from itertools import islice, pairwise, product, takewhile
from os.path import basename, dirname, exists

from crashguard.binaries.elf import SHT_SYMTAB, open_elf
from crashguard.binaries.elf.symtab import STB_WEAK, STT_FUNC, SymbolTable
from crashguard.binaries.source import CorruptError
from crashguard.collect.loader.loaded import Loaded
from crashguard.collect.loader.object_makers import Lead, Objects
from crashguard.facts import Facts
from crashguard.facts.builds import SecondCopy
from crashguard.facts.loader import library_stem
from crashguard.report.roles import is_plumbing, is_runtime
from crashguard.report.types import NativeFrame
from crashguard.target.process import Target

MAX_SECONDS = 0.5
MIN_SHARED = 2
MAX_COMPARED = 100
MAX_NAMED = 3

# What binding generators, and the runtimes of languages, put in every extension.
_BOILERPLATE = (
    r"_?Py|__[Pp]yx|_?(SWIG|swig)|F2Py|f2py|\w+_from_pyobj$|_?npy_|_cffi|_init$|_fini$|_{0,2}rust_|_R[NI]"
    r"|_Z[A-Z]{0,4}(St|8pybind11|8nanobind|5boost6python|4pyo3|3std|4core|5alloc|9__gnu_cxx|n[wa]|d[la])"
    r"|__cxa_|_Unwind_|[_x]*cgo|crosscall"
)


def find_second_copy(
    frames: list[NativeFrame], facts: Facts, target: Target, loaded: Loaded
) -> SecondCopy | None:
    """`frames` are the significant ones of the crashed stack, innermost first."""
    deadline = time.monotonic() + MAX_SECONDS
    library = frames[0]["library"] or ""
    ours, tried = _Functions(library, frames, loaded, deadline), {library, *loaded.preloaded}
    for lead in _leads(frames, facts, target, loaded):
        # An object's type may be in an extension, and the copy in a library that came with it.
        for path in [lead.library, *(loaded.needed_by(lead.library) if lead.type_name else ())]:
            if time.monotonic() > deadline:
                return None
            if path in tried or is_runtime(path) or is_plumbing(path, facts.report):
                continue
            theirs = _Functions(path, frames, loaded, deadline)
            if lead.tie == "stack" and not _runs_its_own(ours, theirs):
                continue
            tried.add(path)
            if (shared := _shared(ours, theirs)) and library not in loaded.needed_by(path):
                from crashguard.symbols.demangle import demangle, without_arguments

                differ = any(ours.sizes[name] != theirs.sizes[name] for name in shared)
                names = [without_arguments(demangle(name)) for name in shared[:MAX_NAMED]]
                return SecondCopy(library, path, names, differ, lead.tie, lead.caller, lead.type_name)
    return None


def _leads(frames: list[NativeFrame], facts: Facts, target: Target, loaded: Loaded) -> Iterator[Lead]:
    """The surest first."""
    paths = list(dict.fromkeys(frame["library"] for frame in frames if frame["library"]))
    objects = list(Objects(paths, facts, target, target.memory).makers(loaded)) if target.memory else []
    yield from (lead for lead in objects if lead.tie != "nearby")
    for callee, caller in pairwise(paths):
        own = loaded.needed_by(caller) if dirname(callee) == dirname(paths[0]) else ()
        yield from (Lead(path, "linked", caller) for path in own if _stands_in(callee, path))
    yield from (Lead(path, "stack") for path in paths[1:])
    yield from objects


def _stands_in(library: str, neighbour: str) -> bool:
    """For a namesake beside `neighbour`. The loader takes one of each name, whatever each is linked to."""
    return dirname(library) != dirname(neighbour) and exists(f"{dirname(neighbour)}/{basename(library)}")


def find_mixed_copies(stem: str, loaded: Loaded) -> SecondCopy | None:
    """With no stack to go by: a library that needs one copy itself, and the other through a stand-in."""

    def copies(path: str) -> list[str]:
        return [each for each in loaded.needed_by(path) if library_stem(each) == stem]

    for caller in loaded.by_path:
        for own, callee in product(copies(caller), loaded.needed_by(caller)):
            foreign = next(iter(copies(callee)), own)
            if foreign != own and _stands_in(callee, own):
                return SecondCopy(foreign, own, [], False, "linked", caller)
    return None


class _Functions:
    """Those that a library defines. A hidden copy shows only in .symtab."""

    def __init__(self, path: str, frames: list[NativeFrame], loaded: Loaded, deadline: float) -> None:
        self._path, self._deadline = path, deadline
        self._image = loaded.image(path)
        places = ((each["offset"], each["trust"]) for each in frames if each["library"] == path)
        self._offsets = [int(offset, 16) - (trust != "context") for offset, trust in places if offset]

    @cached_property
    def _tables(self) -> list[SymbolTable]:
        tables = []
        with contextlib.suppress(OSError, CorruptError):
            tables += [self._image.symbol_table()] if self._image else []
            tables += filter(None, [SymbolTable.of(open_elf(self._path), SHT_SYMTAB)])
        return tables

    @cached_property
    def running(self) -> list[str]:
        """The mangled names of those on the crashed stack."""
        names: dict[int, str] = {}
        with contextlib.suppress(CorruptError):
            for table in self._tables if self._offsets else ():
                names = table.names_at(self._offsets, {}) | names
        # GCC's suffixes, such as .cold and .isra.0, differ from build to build.
        found = dict.fromkeys(names[offset].partition(".")[0] for offset in self._offsets if offset in names)
        return [name for name in found if not re.match(_BOILERPLATE, name)]

    def exports(self, name: str) -> bool:
        return bool(self._image and self._image.definitions(name))

    def defines(self, name: str) -> bool:
        with contextlib.suppress(CorruptError):
            return self.exports(name) or any(table.address_of(name) for table in self._tables[1:])
        return False

    @cached_property
    def sizes(self) -> dict[str, int]:
        """Slow for a large library. Weak ones are left out: any user of a C++ header has those."""
        sizes = {}
        symbols = (each for table in self._tables for each in table.named())
        with contextlib.suppress(CorruptError):
            for name, symbol in takewhile(lambda _: time.monotonic() < self._deadline, symbols):
                if symbol.defined and symbol.kind == STT_FUNC and symbol.binding != STB_WEAK:
                    sizes[name] = symbol.size
        return sizes


def _shared(ours: _Functions, theirs: _Functions) -> list[str]:
    """The functions of both that either exports, if the crashed stack runs through one. Those are first."""

    def is_public(name: str) -> bool:
        return (ours.exports(name) or theirs.exports(name)) and not re.match(_BOILERPLATE, name)

    running = [name for name in ours.running if theirs.defines(name) and is_public(name)]
    both = ours.sizes.keys() & theirs.sizes.keys() if running else set()
    running = [name for name in running if name in both]
    others = islice(filter(is_public, sorted(both.difference(running))), MAX_COMPARED)
    shared = [*running, *others]
    return shared if running and len(shared) >= MIN_SHARED else []


def _runs_its_own(ours: _Functions, theirs: _Functions) -> bool:
    """A front end, such as a tracer or a dispatcher, passes each call on to a function of the same name."""
    return any(map(ours.defines, theirs.running)) and set(theirs.running).isdisjoint(ours.running)
