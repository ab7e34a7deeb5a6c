"""One loaded library, and every place where its symbols may be."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from os.path import basename
from typing import TYPE_CHECKING

from crashguard.binaries.deadline import OutOfTimeError
from crashguard.binaries.elf import EM_ARM, SHT_DYNSYM, SHT_SYMTAB, ElfFile
from crashguard.binaries.elf.symtab import SymbolTable
from crashguard.binaries.source import CorruptError, FileSource
from crashguard.symbols.debug_files import DebugFiles, Found

if TYPE_CHECKING:
    from crashguard.symbols.dwarf import Place


class Module:
    """A damaged file raises nothing: it gives less, and `flaw` says why.

    `file` is the library's own, already known to be the one that was loaded.
    `exports` reads its dynamic symbols from the process, for when that file does not serve.
    """

    def __init__(
        self,
        path: str,
        build_id: str | None,
        file: Found | None,
        exports: Callable[[], SymbolTable | None],
        debug_files: DebugFiles,
    ) -> None:
        self.path = path
        self.flaw: str | None = None
        self._build_id = build_id
        self.file = file
        self._exports_in_memory = exports
        self._debug_files = debug_files
        self._deadline = debug_files.deadline

    @contextlib.contextmanager
    def _reading(self, path: str) -> Iterator[None]:
        try:
            with self._deadline.halved():
                yield
        except OutOfTimeError:
            self._deadline.check()
            self.flaw = self.flaw or f"{path} took too long to read; crashguard symbolize has no time limit"
        except (CorruptError, OSError, MemoryError) as error:
            reason = "it needs more memory than there is" if isinstance(error, MemoryError) else error
            self.flaw = self.flaw or f"{path} could not be read in full: {reason}"

    @cached_property
    def _exports(self) -> SymbolTable | None:
        table = None
        with self._reading(self.path):
            table = SymbolTable.of(self.file[1], SHT_DYNSYM) if self.file else None
        with self._reading(self.path):
            table = table or self._exports_in_memory()
        return table

    @cached_property
    def _local_debug_files(self) -> list[Found]:
        found: dict[str, ElfFile] = {}
        with self._reading(self.path):
            found.update(self._debug_files.local(self._build_id, self.file))
        return list(found.items())

    @cached_property
    def _fetched(self) -> Found | None:
        return self._debug_files.fetched(self._build_id, basename(self.path))

    def other_build(self) -> str | None:
        """Why what the user gave for this library does not fit it."""
        if self._has_local_dwarf():
            return None
        return self._debug_files.other_build(basename(self.path), self._build_id)

    def _other_files(self) -> Iterator[Found]:
        yield from self._local_debug_files
        if not self._has_local_dwarf() and self._fetched:
            yield self._fetched

    def _files(self) -> Iterator[Found]:
        if self.file:
            yield self.file
        yield from self._other_files()

    def _has_local_dwarf(self) -> bool:
        return any(map(self._has_dwarf, [self.file, *self._local_debug_files]))

    def _has_dwarf(self, found: Found | None) -> bool:
        if found:
            with self._reading(found[0]):
                return found[1].has(".debug_info") and found[1].has(".debug_line")
        return False

    @cached_property
    def is_arm(self) -> bool:
        elf = self._exports.elf if self._exports else next((elf for _, elf in self._files()), None)
        return elf is not None and elf.machine == EM_ARM

    def exported_names(self, addresses: Collection[int], starts: dict[int, int]) -> dict[int, str]:
        """`starts` has the initial location of an address's FDE, where the unwinder found one."""
        with self._reading(self.path):
            return self._exports.names_at(addresses, starts) if self._exports and addresses else {}
        return {}

    def private_names(self, addresses: Collection[int], starts: dict[int, int]) -> dict[int, str]:
        """What the library's own file names beyond its exports."""
        return self._names_in(self.file, addresses, starts, [SHT_SYMTAB]) if self.file else {}

    def debug_names(self, addresses: Collection[int], starts: dict[int, int]) -> dict[int, str]:
        names: dict[int, str] = {}
        for found in self._other_files() if addresses else ():
            names |= self._names_in(found, set(addresses) - names.keys(), starts, [SHT_DYNSYM, SHT_SYMTAB])
        return names

    def _names_in(
        self, found: Found, addresses: Collection[int], starts: dict[int, int], kinds: list[int]
    ) -> dict[int, str]:
        names: dict[int, str] = {}
        with self._reading(found[0]):
            for table in _tables(found[1], kinds) if addresses else ():
                names |= table.names_at(set(addresses) - names.keys(), starts)
                if len(names) == len(addresses):
                    break
        return names

    def places(self, addresses: Sequence[int], max_unpacked: int) -> Iterator[tuple[int, list[Place]]]:
        """As `dwarf.locate` gives them. DWARF that unpacks to over `max_unpacked` bytes is passed over."""
        left = dict.fromkeys(addresses)
        for path, elf in filter(self._has_dwarf, self._files()):
            built = elf.source.status.st_mtime if isinstance(elf.source, FileSource) else None
            with self._reading(path):
                if elf.unpacked_size(".debug_info") <= max_unpacked:
                    for address, places in self._places_in(path, elf, list(left)):
                        del left[address]
                        for place in places:
                            place.built = built
                        yield address, places
            if not left:
                return

    def _places_in(self, path: str, elf: ElfFile, addresses: list[int]) -> Iterator[tuple[int, list[Place]]]:
        from crashguard.symbols.dwarf import locate
        from crashguard.symbols.dwarf.units import Dwarf

        return locate(Dwarf(elf, lambda: self._debug_files.supplement(path, elf)), addresses)


def _tables(elf: ElfFile, kinds: list[int]) -> Iterator[SymbolTable]:
    for kind in kinds:
        if table := SymbolTable.of(elf, kind):
            yield table
    # A small ELF file in xz, for its symbols (GDB's manual, "MiniDebugInfo").
    if packed := elf.content(".gnu_debugdata"):
        from crashguard.binaries.compressed import Unpacked

        inner = ElfFile(Unpacked(packed, "xz", None, elf.deadline), elf.deadline)
        if table := SymbolTable.of(inner, SHT_SYMTAB):
            yield table
