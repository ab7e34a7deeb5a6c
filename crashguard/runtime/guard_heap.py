"""Start the guarded heap that `crashguard run --guard-heap` has preloaded."""

import atexit
import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES

from crashguard.runtime.own_allocators import OWN_ALLOCATORS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The side; then, once it is settled, a comma and the id of the one process that prints a summary.
VARIABLE = "CRASHGUARD_GUARD_HEAP"
ONLY_VARIABLE = "CRASHGUARD_GUARD_ONLY"  # Names of files and folders, with a slash between them.
USUAL_MAPPING_LIMIT = 65_530

FILE_NAME = f"libcrashguard_guard{EXTENSION_SUFFIXES[0]}"
_LIBRARY = os.path.join(os.path.dirname(os.path.dirname(__file__)), FILE_NAME)
_NUMPY_CORES = ("numpy._core._multiarray_umath", "numpy.core._multiarray_umath")


def start() -> None:
    """As Python starts. The library says at exit if that came to nothing."""
    if not _is_preloaded():
        return
    from crashguard import libcrashguard_guard as heap

    if sys.orig_argv[1:4] == ["-m", "crashguard", "run"]:  # Such as the parent that --watch adds.
        return
    side, _, speaker = os.environ[VARIABLE].partition(",")
    # What a child prints may be this program's input.
    os.environ[VARIABLE] = f"{side},{speaker or os.getpid()}"
    allocators = "".join(f"{part}\0  {words}\n\0" for part, words in OWN_ALLOCATORS.items())
    hooks_python = not _is_tracing_allocations()
    only = os.fsencode(os.environ.get(ONLY_VARIABLE, "")).replace(b"/", b"\0")
    if heap.start(side == "before", hooks_python, _mapping_limit(), allocators.encode(), only):
        atexit.register(heap.before_finalizing)
        sys.meta_path.insert(0, _Watcher(heap, [*_NUMPY_CORES, *["_ctypes"] * hooks_python]))


def _is_preloaded() -> bool:
    """Another environment's copy was built for another Python."""
    paths = os.environ.get("LD_PRELOAD", "").replace(" ", ":").split(":")
    first = next((path for path in paths if path.endswith(os.path.basename(_LIBRARY))), None)
    return first is not None and os.path.realpath(first) == os.path.realpath(_LIBRARY)


def _is_tracing_allocations() -> bool:
    """When tracemalloc stops, it removes any hook that was put on top of its own."""
    return bool(__import__("_tracemalloc").is_tracing())


def _mapping_limit() -> int:
    try:
        with open("/proc/sys/vm/max_map_count", "rb") as file:
            return int(file.read())
    except (OSError, ValueError):
        return USUAL_MAPPING_LIMIT


class _Watcher:
    """A finder that finds nothing. NumPy and ctypes import more as soon as their cores have loaded."""

    def __init__(self, heap: "Any", awaited: list[str]) -> None:
        self._heap, self._awaited = heap, awaited

    def find_spec(self, *arguments: object, **options: object) -> None:
        loaded = [name for name in self._awaited if name in sys.modules and self._adjust(sys.modules[name])]
        self._awaited = [name for name in self._awaited if name not in loaded]

    def _adjust(self, core: object) -> bool:
        """Returns false while the module is still loading."""
        names = getattr(core, "__dict__", {})
        if type(api := names.get("_ARRAY_API")).__name__ == "PyCapsule":
            self._heap.bypass_numpy_cache(api)
            return True
        bases = [names[name] for name in ("Array", "Structure") if name in names]
        for base in bases:
            if isinstance(base, type) and not type.__subclasses__(base):
                self._heap.move_ctypes_buffers(base)
        return bool(bases)
