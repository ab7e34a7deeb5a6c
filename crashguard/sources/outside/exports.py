"""Where a process has the variables and functions that its libraries export."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import cached_property

from crashguard.binaries.elf import SHT_SYMTAB, ElfFile
from crashguard.binaries.elf.dynamic import Image
from crashguard.binaries.elf.symtab import SymbolTable
from crashguard.binaries.source import CorruptError
from crashguard.facts.memory import Module
from crashguard.target.memory import ProcessMemory


class Exports:
    def __init__(
        self, modules: list[Module], memory: ProcessMemory, executable: Callable[[], ElfFile | None]
    ) -> None:
        """`executable` opens the first module's file, if it is sure to be that."""
        self._modules, self._memory, self._open_executable = modules, memory, executable
        self._images: dict[Module, Image | None] = {}

    def home_of(self, function: str) -> Module | None:
        """The first library that defines it. An executable that has it linked in need not export it."""
        exporting = (module for module in self._modules if self.value(function, module) is not None)
        return next(exporting, None) or (self._modules[0] if self._private(function) is not None else None)

    def address(self, name: str, home: Module) -> int:
        """0 if there is none. A copy relocation moves a library's variable into the executable."""
        for module in (self._modules[0], home):
            if (value := self.value(name, module)) is not None:
                return module.bias + value
        value = self._private(name) if home is self._modules[0] else None
        return 0 if value is None else home.bias + value

    def value(self, name: str, module: Module) -> int | None:
        """st_value, which for a thread-local variable is its offset in the library's TLS block."""
        if module not in self._images:
            self._images[module] = None
            with contextlib.suppress(CorruptError):
                self._images[module] = Image.in_memory(module.name, self._memory, module.start, module.bias)
        image = self._images[module]
        return next((symbol.address for symbol in image.definitions(name)), None) if image else None

    def _private(self, name: str) -> int | None:
        with contextlib.suppress(CorruptError, OSError):
            return self._private_table.address_of(name) if self._private_table else None
        return None

    @cached_property
    def _private_table(self) -> SymbolTable | None:
        elf = self._open_executable() if self._modules else None
        return SymbolTable.of(elf, SHT_SYMTAB) if elf else None
