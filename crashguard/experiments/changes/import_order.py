"""Import one module that loads native code before the others, and narrow that to a pair."""

import sys
from collections.abc import Callable

from crashguard.experiments.change import CONFIRMS, LIKELY, POSSIBLE, Change, Verdict
from crashguard.experiments.clues import short_name
from crashguard.experiments.hiding import cures
from crashguard.experiments.lab import Lab, Outcome
from crashguard.experiments.narrowing import Group, shortest_start
from crashguard.report import findings
from crashguard.report.types import Cure

MAX_MODULES = 40
_REPORTING = "crashguard.runtime.loader_errors"  # From here on, the imports are our own.

# It waits until no import is under way, and the program has made its sys.path.
_CODE = """
import sys
pending, under_way = {first!r}, []
def is_on_path(name):
    finders = (each for each in sys.meta_path if hasattr(each, "find_spec"))
    return name in sys.modules or any(each.find_spec(name, None) for each in finders)
def go_first(name):
    under_way.append(name)
    if len(under_way) == 1 and not name.endswith("customize"):
        while pending and is_on_path(pending[0].partition(".")[0]):
            __import__(pending.pop(0))
trial.around_imports(go_first, under_way.remove)
"""
_CLASHES = (findings.SYMBOL_CLASH, findings.DUPLICATE_RUNTIME, findings.STATIC_TLS)
# One module may load the wrong copy of a library for another, or the right one.
_MAY_FOLLOW = (
    *(findings.VERSION_TOO_OLD, findings.MISSING_SYMBOL, findings.MISSING_LIBRARY, findings.FAILED_LOAD),
    findings.NATIVE_EXIT,
)


def rank(lab: Lab) -> int | None:
    clues = lab.clues
    if len(_native_modules(lab)) < 2 or not clues.allows(*_CLASHES, *_MAY_FOLLOW):
        return None
    return CONFIRMS + 4 if clues.suggests(*_CLASHES) else LIKELY - 3 if clues.is_importing else POSSIBLE + 3


def run(lab: Lab) -> Verdict | None:
    modules = _native_modules(lab)

    def first(names: Group) -> Change:
        is_all = names == modules[:0:-1] and len(names) > 2
        label = "native imports in reverse order" if is_all else f"importing {', then '.join(names)} first"
        return Change(label, code=_CODE.format(first=list(names)))

    homes = {short_name(path) for path in lab.clues.libraries}
    likeliest = next((name for name in modules[:0:-1] if _package(name) in homes), modules[-1])
    if lab.screen(first((likeliest,))) is Outcome.PASSED:
        moved: Group | None = (likeliest,)
    else:
        moved = lab.smallest(modules[:0:-1], first)
    if not moved:
        return None
    earlier = tuple(name for name in modules[: modules.index(moved[0])] if name not in moved)
    rival = _rival(earlier, moved, lambda names: lab.screen(first(names), is_step=True) is Outcome.SAME)
    # With no pair, moving an import may only have shifted the heap.
    if (not rival and lab.clues.finding(findings.HEAP_CORRUPTION)) or not cures(lab, change := first(moved)):
        return None
    names, others = " and ".join(moved), rival or "the other modules that load native code"
    cause = lab.clues.cause
    found = findings.IMPORT_ORDER.finding(
        "high",
        f"The program fails when {others} {'is' if rival else 'are'} imported before {names}.",
        [lab.proof(change), cause["summary"] if cause else None],
        f"Import {names} before {others}. Their native libraries clash, so tell the maintainers too.",
        cause.get("libraries", []) if cause else lab.clues.libraries[:1],
    )
    cure: Cure = {
        "summary": f"Import {names} before {others}: put this above the program's other imports.",
        "command": f"import {', '.join(moved)}",
    }
    return Verdict(found, cure)


def _rival(earlier: Group, moved: Group, fails: Callable[[Group], bool]) -> str | None:
    """The module that brings the failure back when it goes first. Packages are likelier than Python's own."""
    likeliest_first = tuple(sorted(earlier, key=lambda name: _package(name) in sys.stdlib_module_names))
    if not earlier:
        return None
    if fails((likeliest_first[0], *moved)):
        return likeliest_first[0]
    rival = likeliest_first[shortest_start(likeliest_first, moved, fails) - 1]
    return rival if fails((rival, *moved)) else None


def _package(name: str) -> str:
    return name.partition(".")[0]


def _native_modules(lab: Lab) -> Group:
    """In the order in which they loaded a library, each by the name under which its package was entered."""
    stacks: dict[str, list[str]] = {}
    counts: dict[str, str] = {}
    found: list[str] = []
    for event, pid, count, name in (note for note in lab.imports if len(note) == 4):
        if name == _REPORTING:
            break
        stack = stacks.setdefault(pid, [])
        if counts.setdefault(pid, count) != count or event == "refused":
            found += _entry(stack)
        counts[pid] = count
        if event == "enter":
            stack.append(name)
        elif name in stack:
            stack.remove(name)
    found += [name for stack in stacks.values() for name in _entry(stack)]  # It died in this one.
    names = (name for name in dict.fromkeys(found) if _package(name) not in ("ctypes", "crashguard"))
    return tuple(names)[-MAX_MODULES:]


def _entry(stack: list[str]) -> list[str]:
    """`_sqlite3` is known by the module that imports it."""
    public = [name for name in stack if not name.startswith("_")] or stack
    return [next(name for name in public if _package(name) == _package(public[-1]))] if public else []
