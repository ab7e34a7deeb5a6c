"""The time that a look-up may take."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator


class OutOfTimeError(Exception):
    """The deadline has passed."""


class Deadline:
    def __init__(self, moment: float | None = None) -> None:
        self._moment = float("inf") if moment is None else moment
        self.expiries = 0  # A module that runs out of its share of the time just gives fewer names.

    def check(self) -> None:
        if time.monotonic() >= self._moment:
            self.expiries += 1
            raise OutOfTimeError

    @contextlib.contextmanager
    def halved(self) -> Iterator[None]:
        """Allow half of the time that is left, so that one huge file cannot take the others' share."""
        whole = self._moment
        self._moment = min(whole, (time.monotonic() + whole) / 2)
        try:
            yield
        finally:
            self._moment = whole
