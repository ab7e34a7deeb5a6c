"""The time that a look-up may take."""

from __future__ import annotations

import time


class OutOfTimeError(Exception):
    """The deadline has passed."""


class Deadline:
    def __init__(self, moment: float | None = None) -> None:
        self._moment = moment

    def check(self) -> None:
        if self._moment is not None and time.monotonic() >= self._moment:
            raise OutOfTimeError
