"""Find which of several modules fail together, and an order in which they all load."""

from collections.abc import Callable, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

from crashguard.experiments.narrowing import narrowed

MAX_CONFLICTS = 5

Order = tuple[str, ...]
Works = Callable[[Order], bool]  # Called again for the same order, so it should remember.


class Verdict(NamedTuple):
    conflicts: list[Order]  # Each fails in this order, and works without any one of its members.
    working_order: Order | None


def examine_orders(names: Order, works: Works) -> Verdict:
    """Each name is known to load alone. Forwards and backwards, every pair meets in both of its orders."""
    conflicts: list[Order] = []
    for order in (names, names[::-1]):
        if not works(order) and not any(_holds(order, conflict) for conflict in conflicts):
            conflicts.append(_conflict_in(order, works))
    if found := next((order for order in (names, names[::-1]) if works(order)), None):
        return Verdict(conflicts, found)
    while len(conflicts) <= MAX_CONFLICTS and (order_to_try := _avoiding(names, conflicts)):
        if works(order_to_try):
            return Verdict(conflicts, order_to_try)
        conflict = _conflict_in(order_to_try, works)
        if conflict in conflicts:  # It does not fail every time.
            break
        conflicts.append(conflict)
    return Verdict(conflicts, None)


def _conflict_in(order: Order, works: Works) -> Order:
    return narrowed(order, lambda part: not works(part), least=2)


def _holds(order: Order, conflict: Order) -> bool:
    return tuple(name for name in order if name in conflict) == conflict


def _avoiding(names: Order, conflicts: Sequence[Order]) -> Order | None:
    """An order in which each conflict's members come backwards, if they can all do so at once."""
    sorter: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(names, ()))
    for conflict in conflicts:
        for first, second in pairwise(conflict):
            sorter.add(first, second)
    try:
        return tuple(sorter.static_order())
    except CycleError:
        return None
