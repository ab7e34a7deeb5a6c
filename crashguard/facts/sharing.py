"""The objects that each thread is at work on."""

from typing import NamedTuple


class Touch(NamedTuple):
    """A use of an object that wraps something native, such as a connection, a widget or a handle."""

    address: int
    name: str | None
    types: tuple[str, ...]  # Its own, and its bases.
    parts: frozenset[int]  # The objects that it refers to, as a cursor does to its connection.
    place: str
    call: str | None  # The function or method that is applied to it.
    is_native_method: bool
    releases: bool
    is_current: bool  # The thread is on that line. Otherwise it has been.
