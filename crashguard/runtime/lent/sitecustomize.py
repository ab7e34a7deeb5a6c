"""Turn crashguard on from the environment that holds this file, and then step aside.

Any Python that the program starts may run this, so Python 2 must be able to read it.
"""

import os
import sys


def _borrow(package):  # type: ignore[no-untyped-def]
    """Only in a Python that our C half was built for, and that has no crashguard of its own at work."""
    import _imp

    native = os.path.join(package, "_crashguard_native" + _imp.extension_suffixes()[0])
    if "crashguard" not in sys.modules and os.path.exists(native):
        sys.path.insert(0, os.path.dirname(package))
        try:
            __import__("crashguard")
        finally:
            sys.path_importer_cache.pop(sys.path.pop(0), None)
        __import__("crashguard.runtime.startup")


_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [each for each in sys.path if os.path.abspath(each) != _here]
if os.environ.get("CRASHGUARD", "") not in ("", "0") and sys.version_info[0] > 2:
    _borrow(os.path.dirname(os.path.dirname(_here)))  # type: ignore[no-untyped-call]
# The environment's own takes this one's place. If it has none, `site` expects the ImportError.
_this = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
