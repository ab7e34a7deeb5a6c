"""Find by halves which of several things matter."""

from bisect import bisect_left
from collections.abc import Callable

Group = tuple[str, ...]


def narrowed(group: Group, shows: Callable[[Group], bool], least: int = 1) -> Group:
    """The members without which the group does not show its effect, each found from the back.

    `shows` holds for the whole, and is known not to for fewer than `least`. It should remember its answers.
    """
    needed: Group = ()
    rest = group
    while rest and (len(needed) < least or not shows(needed)):
        length = shortest_start(rest, needed, shows)
        rest, needed = rest[: length - 1], (rest[length - 1], *needed)
    return needed if shows(needed) else group  # An effect that comes and goes misleads the bisection.


def shortest_start(start: Group, end: Group, shows: Callable[[Group], bool]) -> int:
    """How many of `start` must stand before `end`. All of them are known to be enough."""
    return 1 + bisect_left(range(1, len(start)), True, key=lambda length: shows(start[:length] + end))
