"""Find a failed `dlopen` or `dlsym` that a library on the crashed stack has to do with.

Healthy programs fail to load optional libraries all the time, so a failure with no such tie is left out.
"""

from __future__ import annotations

import contextlib
import os
import re
from os.path import basename

from crashguard.binaries.elf import PF_W, PF_X
from crashguard.binaries.elf.dynamic import Image
from crashguard.binaries.source import CorruptError
from crashguard.collect.loader.code_references import code_before, code_jumping_to, slots_near
from crashguard.collect.loader.failure import examine, subject_of
from crashguard.collect.loader.flaws import flaw_of
from crashguard.collect.loader.search import Search
from crashguard.collect.loader.trace import Load
from crashguard.facts.loader import FailedLoad, LoadFailure, library_stem
from crashguard.report.roles import is_loader
from crashguard.report.types import NativeFrame
from crashguard.runtime.loader_messages import LoaderError, parse_loader_error
from crashguard.target.process import DlError, Target

MAX_CONSTANT_BYTES = 16 << 20
MAX_SEARCHED_CODE = 4 << 20
MAX_NAMES = 24
MAX_ABSENT_NAMES = 2  # A library that names more treats them as optional.
MAX_OWN_FRAMES = 4

_IMPORTING = r"PyInit_|PyModule_ExecDef|_PyImport_(LoadDynamic|RunModInit)"


def from_dlerror(dlerror: DlError, suspects: list[str], search: Search, target: Target) -> FailedLoad | None:
    was_read = not dlerror.object_name or dlerror.text.startswith(f"{dlerror.object_name}: ")
    error = parse_loader_error(dlerror.text if was_read else _message(dlerror))
    if error is None:
        return None
    # A library that lacks a symbol is unloaded again, so one that is still here was asked by `dlsym`.
    was_lookup = error.kind == "symbol" and _is_loaded(error.library, search)
    for library in suspects:
        constants = _constants(library, search)
        if (
            was_lookup
            and os.fsencode(f"{error.symbol}\0") in constants
            and _imports("dlsym", library, search)
        ):
            return _failed_lookup(error, library, constants, search, target)
        if not was_lookup and (requested := _name_leading_to(error, library, constants, search)):
            return FailedLoad(examine(error, requested, library, search, target), library, "names-it", True)
    # Python reads the text of each of its failures, so an unread one is that of native code.
    if not was_read and not was_lookup and _imports("dlopen", suspects[0], search):
        return FailedLoad(
            examine(error, None, suspects[0], search, target), suspects[0], "calls-dlopen", True
        )
    return None


def from_trace(
    loads: list[Load], suspects: list[str], now: float, search: Search, target: Target
) -> FailedLoad | None:
    """The last `dlopen` by a library on the stack that failed, unless it then got another version."""
    got = set()
    for root in reversed(loads):
        if root.root or root.requester is None or root.requester not in suspects:
            continue
        if root.outcome not in ("failed", "undone"):
            got.add(library_stem(root.name))
        elif library_stem(root.name) not in got:
            failure = examine(_likely_error(root, loads), root.name, root.requester, search, target)
            return FailedLoad(failure, root.requester, "trace", False, False, now - root.time, bool(got))
    return None


def from_names(library: str, search: Search, target: Target) -> FailedLoad | None:
    """With the error erased: a library that this one names, and that lies out of the loader's reach."""
    if not _imports("dlopen", library, search):
        return None
    constants = _constants(library, search)
    caller = search.caller(library)
    absent = [
        name for name in _library_names(library, constants, search) if not search.find(name, caller).path
    ]
    if not 0 < len(absent) <= MAX_ABSENT_NAMES:
        return None
    failure = examine(_not_found(absent[0]), absent[0], library, search, target)
    return FailedLoad(failure, library, "inferred", False) if failure.remedies else None


def is_at_hand(load: FailedLoad, frames: list[NativeFrame], search: Search) -> bool:
    """Whether the failure is part of the work that crashed, and not an old one that nothing erased."""
    # Loading a library and looking up PyInit_NAME each erase the error before them.
    if any(is_loader(frame["library"]) or re.match(_IMPORTING, frame["function"] or "") for frame in frames):
        return True
    image = search.loaded.image(load.library)
    if image is None:
        return False
    wanted = "dlsym" if load.lookup else "dlopen"
    with contextlib.suppress(CorruptError):
        slots = {
            slot
            for slot, index in image.symbol_slots().items()
            if image.string(image.symbol(index).name_offset) == wanted
        }
        own = [frame for frame in frames if frame["library"] == load.library][:MAX_OWN_FRAMES]
        stretches = [code_before(frame) for frame in own if frame["offset"]]
        if stretches and ".cold" in (own[0]["function"] or ".cold"):
            stretches += _hot_parts(image, *stretches[0])
        return any(slots & slots_near(image.source, *stretch) for stretch in stretches)
    return False


def _hot_parts(image: Image, start: int, end: int) -> list[tuple[int, int]]:
    for segment in image.elf.loadable:
        if segment.flags & PF_X and segment.file_size <= MAX_SEARCHED_CODE:
            code = image.source.read(segment.address, segment.file_size)
            return code_jumping_to(start, end, code, segment.address)
    return []


def _message(dlerror: DlError) -> str:
    reason = f": {os.strerror(dlerror.errno)}" if dlerror.errno else ""
    return f"{dlerror.object_name}: {dlerror.text}{reason}"


def _not_found(name: str) -> LoaderError:
    return LoaderError("not-found", name, "it was not found", "")


def _likely_error(root: Load, loads: list[Load]) -> LoaderError:
    """LD_AUDIT shows where the loader gave up, but not its words."""
    failed = next((load for load in loads if load.outcome == "failed" and root in (load, load.root)), None)
    if failed is None:
        return LoaderError("refused", root.name, "it was found, but could not be linked", "")
    last = failed.tried[-1] if failed.tried else failed.name
    if not os.path.exists(last):
        return _not_found(failed.name)
    return LoaderError("bad-file" if flaw_of(last) else "refused", last, "the loader refused it", "")


def _is_loaded(name: str, search: Search) -> bool:
    executable = search.loaded.modules[0].path
    real = os.path.realpath(search.absolute(name))
    # The loader calls the executable by argv[0].
    return (
        name in search.loaded.by_name
        or real in search.loaded.by_path
        or basename(executable).startswith(name)
    )


def _constants(path: str, search: Search) -> bytes:
    """The end of the library's read-only PT_LOAD segments, where .rodata lies."""
    image = search.loaded.image(path)
    content = b""
    for segment in reversed(image.elf.loadable if image else []):
        size = min(segment.file_size, MAX_CONSTANT_BYTES - len(content))
        if image and not segment.flags & PF_W:
            try:
                content += image.source.read(segment.address + segment.file_size - size, size)
            except CorruptError:
                break
    return content


def _imports(function: str, path: str, search: Search) -> bool:
    image = search.loaded.image(path)
    return bool(image and f"\0{function}\0".encode() in image.strings())


def _library_names(library: str, constants: bytes, search: Search) -> list[str]:
    """The strings that look like names of libraries which are not loaded."""
    names = []
    for suffix in re.finditer(rb"\.so[.\d]*\0", constants):
        start = re.search(rb"[\w./+$-]+$", constants[max(suffix.start() - 256, 0) : suffix.start()])
        name = os.fsdecode(start[0] + suffix[0][:-1]) if start else library
        if name != library and not _is_loaded(name, search) and name not in names:
            names.append(name)
        if len(names) == MAX_NAMES:
            break
    return names


def _name_leading_to(error: LoaderError, library: str, constants: bytes, search: Search) -> str | None:
    """The failed name if the library holds it, with or without its version, or one that needs it."""
    unversioned = basename(error.library).partition(".so")[0]
    if os.fsencode(f"{unversioned}.so") in constants:
        return error.library
    caller = search.caller(library)
    names = _library_names(library, constants, search)
    return next((name for name in names if subject_of(error, search.tree(name, caller), search)), None)


def _failed_lookup(
    error: LoaderError, library: str, constants: bytes, search: Search, target: Target
) -> FailedLoad:
    """`dlsym` on the null handle of a failed `dlopen` fails too, and its error replaces the first."""
    caller = search.caller(library)
    for name in _library_names(library, constants, search)[:3]:
        if search.find(name, caller).path is None:
            failure = examine(_not_found(name), name, library, search, target)
            copies = filter(None, map(search.loaded.image, failure.remedies + failure.other_versions))
            if any(image.definitions(error.symbol or "") for image in copies):
                return FailedLoad(failure, library, "names-it", True, lookup=error.symbol)
            return FailedLoad(LoadFailure(error), library, "names-it", True, lookup=error.symbol, absent=name)
    return FailedLoad(LoadFailure(error), library, "names-it", True, lookup=error.symbol)
