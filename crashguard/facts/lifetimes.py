"""Memory and objects that were used after they were freed."""

from typing import Literal, NamedTuple

Fate = Literal["closed", "resized"]


class Mention(NamedTuple):
    """A call in the program's source."""

    place: str  # As in app.py:14.
    call: str  # The name of the function or method.


class Holder(NamedTuple):
    """The Python object that has the pointer."""

    name: str | None  # None for a value that no variable holds.
    type: str
    owner: str | None = None  # The type of an array's base.
    fate: Fate | None = None  # Of that base.
    released: Mention | None = None


class FreedMemory(NamedTuple):
    """The sign: the allocator lists the block; the bad pointer is a mark from one; or it is unmapped."""

    sign: Literal["listed", "mark", "unmapped"]
    is_certain: bool
    address: int | None = None
    where: str | None = None  # The allocator's list, or which mark.
    holder: Holder | None = None


class DeadObject(NamedTuple):
    """The sign: its count ran out; a variable holds it; it has a new reference; or a field of it was read."""

    sign: Literal["singleton", "variable", "revived", "read"]
    type: str  # For a singleton, its own name.
    is_certain: bool = True
    variable: str | None = None
    place: str | None = None
    passed_to: tuple[tuple[Mention, str], ...] = ()  # Native functions that got it, with their libraries.
    extensions: tuple[str, ...] = ()  # Those of third parties that could have touched it.
    modules: frozenset[str] = frozenset()  # The top-level names of those that the running code refers to.
