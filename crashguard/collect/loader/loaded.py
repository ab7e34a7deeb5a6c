"""The libraries that a process has loaded, opened only on demand, and what their symbols are bound to."""

from __future__ import annotations

import contextlib
import os
import re
import struct
from collections.abc import Iterable
from functools import cached_property
from os.path import basename

from crashguard.binaries.elf.dynamic import Image
from crashguard.binaries.source import CorruptError
from crashguard.facts.memory import Module
from crashguard.target.memory import WORD, ProcessMemory


class Loaded:
    def __init__(
        self, modules: list[Module], memory: ProcessMemory | None, variables: dict[str, str]
    ) -> None:
        self.modules = modules
        self.memory = memory
        self.variables = variables
        self.executable = modules[0].path if modules else None
        self.by_path = {module.path: module for module in modules}
        self._images: dict[str, Image] = {}

    @classmethod
    def of_paths(cls, paths: Iterable[str], variables: dict[str, str]) -> Loaded:
        """For a process of which only the files are known. The first is its executable."""
        return cls([Module(path, path, 0, 0, 0, 0, 0, None) for path in paths], None, variables)

    def image(self, path: str) -> Image | None:
        """From memory if the library is loaded, since its file may have been replaced. Else from the file."""
        if path not in self._images and (module := self.by_path.get(path)) and self.memory:
            with contextlib.suppress(CorruptError):
                self._images[path] = Image.in_memory(path, self.memory, module.start, module.bias)
        return self._images.get(path) or Image.of_file(path)  # Files are not kept: each holds a descriptor.

    def is_extension(self, path: str) -> bool:
        image, name = self.image(path), basename(path).partition(".")[0]
        return bool(image and any(image.definitions(f"{hook}_{name}") for hook in ("PyInit", "PyModExport")))

    def holding(self, address: int) -> Module | None:
        return next((module for module in self.modules if module.start <= address < module.end), None)

    @cached_property
    def by_name(self) -> dict[str, str]:
        """The paths, by each name under which the loader finds a library loaded: its l_name or DT_SONAME."""
        names: dict[str, str] = {}
        for module in self.modules:
            image = self.image(module.path)
            for name in (module.name, image.soname if image and image.soname else basename(module.name)):
                names.setdefault(name, module.path)
        return names

    def needed_by(self, path: str) -> list[str]:
        """The loaded libraries that its DT_NEEDED entries name."""
        image = self.image(path)
        return list(dict.fromkeys(filter(None, map(self.by_name.get, image.needed if image else ()))))

    def with_dependencies(self, roots: Iterable[str]) -> list[str]:
        """These loaded libraries and their DT_NEEDED closure, breadth first, as in a lookup scope."""
        order = list(dict.fromkeys(roots))
        for path in order:
            order += [each for each in self.needed_by(path) if each not in order]
        return order

    @cached_property
    def preloaded(self) -> list[str]:
        from crashguard.collect.loader.tokens import expanded

        listed = re.findall(r"[^:\s]+", self.variables.get("LD_PRELOAD", ""))
        names = (expanded(name, self.executable, self.variables) for name in listed)
        paths = (self.by_name.get(name) or os.path.realpath(name) for name in names)
        return [path for path in paths if path in self.by_path]

    @cached_property
    def at_start_up(self) -> list[str]:
        return self.with_dependencies([*(module.path for module in self.modules[:1]), *self.preloaded])


class Binding:
    """A GOT entry or another relocated pointer, and the address in the process that it holds."""

    __slots__ = ("slot", "symbol_index", "target")

    def __init__(self, slot: int, symbol_index: int, target: int) -> None:
        self.slot, self.symbol_index, self.target = slot, symbol_index, target


def bindings_outside(image: Image, start: int, end: int, calls: bool = True) -> list[Binding]:
    """Those that lead out of the library. With lazy binding, a call never made still leads to its PLT."""
    slots = image.symbol_slots(calls)
    if not slots:
        return []
    first = min(slots)
    content = image.source.read(first, max(slots) + WORD - first)
    word_at = struct.Struct("P").unpack_from
    return [
        Binding(slot, index, target)
        for slot, index in slots.items()
        if (target := word_at(content, slot - first)[0]) and not start <= target < end
    ]
