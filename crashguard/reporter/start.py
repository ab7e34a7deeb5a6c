"""The script that the crashing process runs in a fresh Python. csrc/report/reporter.c starts it."""

import gc
import os
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader

_ROOT = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))


class _Loader(SourceFileLoader):
    def get_data(self, path: str) -> bytes:
        with open(path, "rb", buffering=0) as file:  # A buffer would cost more than the one read.
            return file.read()


class OwnModules:
    """A meta path finder for our own source files. It leaves the rest, such as bare .pyc files, to others.

    The usual search lists every folder, which makes a small report 5% slower.
    """

    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> ModuleSpec | None:
        stem = f"{_ROOT}/{name.replace('.', '/')}"
        for file in (f"{stem}.py", f"{stem}/__init__.py") if name.startswith("crashguard.") else ():
            if os.access(file, os.F_OK):
                spec = ModuleSpec(name, _Loader(name, file), origin=file)
                spec.has_location, spec.cached = True, ""  # The loader works out the cache's path itself.
                spec.submodule_search_locations = None if file == f"{stem}.py" else [stem]
                return spec
        return None


if __name__ == "__main__":
    gc.disable()
    # The standard library goes first, so that no installed module can stand in for one of its own.
    sys.path[:] = [*sys.path[1:], _ROOT]
    sys.meta_path.insert(0, OwnModules)
    from crashguard.reporter.main import main

    main(*sys.argv[1:])
    os._exit(0)  # The program is waiting, and there is nothing to flush.
