"""Stop a series of runs on a signal, and keep what it has found."""

import contextlib
import signal
from collections.abc import Iterator


class Stopped(BaseException):
    """By the signal whose number is the argument."""


@contextlib.contextmanager
def stopped_by(*numbers: int) -> Iterator[None]:
    with contextlib.ExitStack() as handlers:
        for number in numbers:
            if signal.getsignal(number) != signal.SIG_IGN:
                handlers.callback(signal.signal, number, signal.signal(number, _stop))
        yield


def _stop(number: int, frame: object) -> None:
    raise Stopped(number)
