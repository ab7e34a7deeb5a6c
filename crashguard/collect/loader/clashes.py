"""Find interposed symbols: a library got another's definition in place of the one it was linked against."""

from __future__ import annotations

import contextlib
import re
import struct
import time
from collections.abc import Iterator

from crashguard.binaries.elf.dynamic import Image
from crashguard.binaries.elf.symtab import STB_GLOBAL, STT_FUNC, STT_OBJECT, Symbol
from crashguard.binaries.source import CorruptError
from crashguard.collect.loader.loaded import Binding, Loaded, bindings_outside
from crashguard.facts import Facts
from crashguard.facts.loader import Clash, ClashTie, Definition, Scope
from crashguard.facts.memory import Module
from crashguard.facts.symptoms import symptom_of
from crashguard.report.roles import is_allocator, is_plumbing, is_runtime, is_significant
from crashguard.report.types import NativeFrame
from crashguard.symbols.demangle import demangle
from crashguard.target.memory import WORD

MAX_SECONDS = 0.3
MAX_STACK_LIBRARIES = 4
MAX_FRAMES = 40
MAX_CLASHES = 50
MAX_CONTENT_BYTES = 512
MAX_ALLOCATOR_STACK_BYTES = 1024

# Allocators are meant to be replaced, and so is what every C++ library instantiates from its headers.
_ALLOCATION = (
    r"(__libc_)?([mcv]alloc|realloc(array)?|c?free|\w*memalign|aligned_alloc|malloc_\w+)$|_Z(n[wa]|d[la])"
)
_CPP_BOILERPLATE = r"_Z(T[IS]|(T[VTC]|GV)?Z?N?K?(S[tabsiod]|9__gnu_cxx))"


def find_clashes(facts: Facts, loaded: Loaded) -> list[Clash]:
    deadline = time.monotonic() + MAX_SECONDS
    frames = [
        frame for frame in facts.native_run[:MAX_FRAMES] if frame["trust"] != "scan" and frame["offset"]
    ]
    on_stack = [frame["library"] for frame in frames if is_significant(frame, facts.report)]
    paths = list(dict.fromkeys(filter(None, on_stack)))[:MAX_STACK_LIBRARIES]
    # An object that two libraries share is destroyed twice, and neither need be on the stack by then.
    heap_is_damaged = symptom_of(facts) == "allocator"
    others = [path for path in reversed(loaded.by_path) if path not in paths] if heap_is_damaged else []
    others = [path for path in others if not is_runtime(path) and not is_plumbing(path, facts.report)]
    clashes: list[Clash] = []
    for path in (*paths, *others):
        if time.monotonic() > deadline or len(clashes) >= MAX_CLASHES:
            break
        if path in loaded.by_path and (image := loaded.image(path)):
            with contextlib.suppress(CorruptError):
                clashes += _Examiner(image, loaded, frames, deadline).clashes(heap_is_damaged)
    if not (clashes and heap_is_damaged):
        return clashes
    pointers = _pointers_in_allocator(facts, loaded)
    return [each._replace(tie="freed") if _holds_one_of(pointers, each) else each for each in clashes]


def _pointers_in_allocator(facts: Facts, loaded: Loaded) -> set[int]:
    """What the allocator was working on: the registers, and those that its frames saved."""
    values = set(facts.registers.values())
    if loaded.memory and facts.stack_pointer:
        values |= set(_words(loaded.memory.read_up_to(facts.stack_pointer, MAX_ALLOCATOR_STACK_BYTES)))
    values |= {
        value + 2 * WORD for value in values
    }  # glibc works on the malloc_chunk, two words before the block.
    regions = ((value, facts.maps.containing(value)) for value in values)
    return {
        value
        for value, region in regions
        if region and "w" in region.permissions and region.path != "[stack]"
    }


def _holds_one_of(pointers: set[int], clash: Clash) -> bool:
    """A pointer that both copies hold, such as `stdout`, was never theirs to free."""
    held = set(_words(clash.bound.content)) - set(_words(clash.own.content))
    return clash.is_data and not pointers.isdisjoint(held)


def _words(content: bytes) -> tuple[int, ...]:
    return struct.unpack_from(f"{len(content) // WORD}P", content)


class _Examiner:
    """Looks at the bindings of one library."""

    def __init__(self, image: Image, loaded: Loaded, frames: list[NativeFrame], deadline: float) -> None:
        self._image = image
        self._loaded = loaded
        self._frames = frames
        self._deadline = deadline

    def clashes(self, with_untied_data: bool) -> Iterator[Clash]:
        module = self._loaded.by_path[self._image.path]
        on_stack = any(frame["library"] == module.path for frame in self._frames)
        bindings = bindings_outside(self._image, module.start, module.end, calls=on_stack)
        if all(map(self._is_import_from_runtime, bindings)):
            return
        users = self._slot_users()
        entered = self._entered_code()
        seen = set()
        for binding in bindings:
            if time.monotonic() > self._deadline:
                return
            was_entered = binding.target in entered
            is_suspect = was_entered or binding.slot in users or with_untied_data
            if is_suspect and binding.symbol_index not in seen:
                tie: ClashTie | None = "used" if binding.slot in users else None
                function = entered[binding.target] if was_entered else users.get(binding.slot)
                if clash := self._clash(binding, "entered" if was_entered else tie, function):
                    seen.add(binding.symbol_index)
                    yield clash

    def _is_import_from_runtime(self, binding: Binding) -> bool:
        """An undefined symbol that the C or C++ runtime supplies is never a clash."""
        winner = self._loaded.holding(binding.target)
        is_runtimes = not winner or is_runtime(winner.path)
        return is_runtimes and not self._image.symbol(binding.symbol_index).defined

    def _slot_users(self) -> dict[int, str | None]:
        """The GOT entries that the library's functions on the stack used on their way here, and which did."""
        from crashguard.collect.loader.code_references import code_before, slots_used

        users: dict[int, str | None] = {}
        for frame in self._frames:
            if frame["library"] == self._image.path and frame["offset"]:
                for slot in slots_used(self._image.source, *code_before(frame)):
                    users.setdefault(slot, frame["function"])
        return users

    def _entered_code(self) -> dict[int, str | None]:
        """The addresses of the other libraries' functions that this one called, with the caller."""
        entered = {}
        for callee, caller in zip(self._frames, self._frames[1:], strict=False):
            module = self._loaded.by_path.get(callee["library"] or "")
            if caller["library"] == self._image.path and module and module.path != self._image.path:
                start = callee.get("function_offset")
                image = self._loaded.image(module.path)
                named = image.definitions(callee["function"] or "") if image else []
                for address in [int(start, 16)] if start else [symbol.address for symbol in named]:
                    entered[module.bias + address] = caller["function"]
        return entered

    def _clash(self, binding: Binding, tie: ClashTie | None, function: str | None) -> Clash | None:
        wanted = self._image.symbol(binding.symbol_index)
        if not tie and not (wanted.defined and wanted.kind == STT_OBJECT and wanted.binding == STB_GLOBAL):
            return None
        name = self._image.string(wanted.name_offset)
        winner = self._loaded.holding(binding.target)
        winner_image = self._loaded.image(winner.path) if winner else None
        if not winner or not winner_image or self._is_import_from_runtime(binding):
            return None
        own = (self._image, wanted) if wanted.defined else self._in_dependency(name, winner)
        address = binding.target - winner.bias
        bound = next((each for each in winner_image.definitions(name) if each.address == address), None)
        if not own or not bound or bound.kind not in (STT_OBJECT, STT_FUNC) or re.match(_ALLOCATION, name):
            return None
        is_weak = own[1].binding != STB_GLOBAL
        if self._is_by_design(winner, bound) or (is_weak and re.match(_CPP_BOILERPLATE, name)):
            return None
        copies = _definition(*own), _definition(winner_image, bound)
        scope = self._scope(own[0].path, winner.path)
        return Clash(
            demangle(name), self._image.path, *copies, bound.kind == STT_OBJECT, is_weak, tie, function, scope
        )

    def _in_dependency(self, name: str, winner: Module) -> tuple[Image, Symbol] | None:
        """The definition that the library was linked against, if the winner is not in its DT_NEEDED."""
        needed = [self._loaded.by_name.get(each) for each in self._image.needed]
        if winner.path in needed:
            return None
        for path in needed:
            image = self._loaded.image(path) if path and not is_runtime(path) else None
            if image and (found := image.definitions(name)):
                return image, found[0]
        return None

    def _is_by_design(self, winner: Module, bound: Symbol) -> bool:
        is_copy_relocation = winner is self._loaded.modules[0] and bound.kind == STT_OBJECT
        return is_copy_relocation or is_allocator(winner.path) or winner.path in self._loaded.preloaded

    def _scope(self, own: str, winner: str) -> Scope:
        if winner in self._loaded.at_start_up:
            return "start-up"
        order = self._loaded.with_dependencies([self._dlopened_root()])
        comes_first = winner in order and own in order and order.index(winner) < order.index(own)
        return "together" if comes_first else "global"

    def _dlopened_root(self) -> str:
        """The library whose `dlopen` brought this one in. Each is listed after the one that needs it."""
        paths = list(self._loaded.by_path)
        lineage = [self._image.path]
        for path in reversed(paths[: paths.index(self._image.path)]):
            image = self._loaded.image(path)
            if image and any(self._loaded.by_name.get(name) in lineage for name in image.needed):
                lineage.append(path)
        return lineage[-1]


def _definition(image: Image, symbol: Symbol) -> Definition:
    content = image.source.read(symbol.address, min(symbol.size, MAX_CONTENT_BYTES))
    return Definition(image.path, symbol.size, content)
