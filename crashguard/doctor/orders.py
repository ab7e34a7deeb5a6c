"""Find which of several modules fail together, and an order in which they all load."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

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
            conflicts.append(narrowed(order, works))
    if found := next((order for order in (names, names[::-1]) if works(order)), None):
        return Verdict(conflicts, found)
    while len(conflicts) <= MAX_CONFLICTS and (order_to_try := _avoiding(names, conflicts)):
        if works(order_to_try):
            return Verdict(conflicts, order_to_try)
        conflict = narrowed(order_to_try, works)
        if conflict in conflicts:  # It does not fail every time.
            break
        conflicts.append(conflict)
    return Verdict(conflicts, None)


def narrowed(order: Order, works: Works) -> Order:
    """The members that a failing order cannot do without, each found by bisection from the back."""
    needed: Order = ()
    rest = order
    while rest and (len(needed) < 2 or works(needed)):
        length = _shortest_failing_start(rest, needed, works)
        rest, needed = rest[: length - 1], (rest[length - 1], *needed)
    return order if works(needed) else needed  # A failure that comes and goes misleads the bisection.


def _shortest_failing_start(start: Order, end: Order, works: Works) -> int:
    lengths = range(1, len(start))  # The whole is known to fail.
    return 1 + bisect_left(lengths, True, key=lambda length: not works(start[:length] + end))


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
