"""What a sanitizer said as it stopped the program."""

from typing import NamedTuple

from crashguard.report.types import Frame


class Verdict(NamedTuple):
    tool: str | None = None  # As in "AddressSanitizer". None if its text could not be had.
    error: str = ""  # Its own name for it, as in "heap-buffer-overflow", or UBSan's sentence.
    access: str | None = None  # As in "read of 4 bytes".
    through: str | None = None  # The intercepted function that was called, as in "memcpy".
    details: tuple[str, ...] = ()  # Its words on the place.
    stacks: tuple[tuple[str, list[Frame]], ...] = ()  # Each with a title.
