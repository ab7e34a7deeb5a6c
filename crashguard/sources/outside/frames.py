"""Walk a thread's Python frames by a layout. csrc/python/frames.c does so for our own version at a crash."""

from __future__ import annotations

import contextlib
from bisect import bisect_right
from collections.abc import Iterator

from crashguard.sources.outside.layouts import OutsideLayout
from crashguard.target.memory import UnreadableError
from crashguard.target.objects import scalars
from crashguard.target.objects.heap import Heap, Object, require
from crashguard.target.objects.lines import line_runs
from crashguard.target.threads import Place, RawPythonFrame

MAX_DEPTH = 200_000  # The process may be waiting for this walk.
MAX_NAME = 4096


class Frames:
    """For one moment of the process: it remembers code objects by their addresses."""

    def __init__(self, heap: Heap, layout: OutsideLayout) -> None:
        self._heap, self._layout, self._word_at = heap, layout, heap.memory.integer
        self._codes: dict[int, Object | None] = {}
        self._places: dict[int, tuple[list[str | None], list[int], list[int | None]]] = {}

    def of_thread(self, state: int) -> Iterator[RawPythonFrame]:
        """Innermost first. Raises UnreadableError, after the frames before it, where the chain breaks."""
        unmarked: list[RawPythonFrame] = []  # From 3.12, the entry frame that marks a run follows it.
        try:
            for address, mark in self._chain(state):
                if self._is_entry_frame(address):
                    yield from (frame._replace(mark=address) for frame in unmarked)
                    unmarked = []
                elif frame := self._frame(address, mark):
                    if self._layout.owner_first_entry is None:
                        yield frame
                    else:
                        unmarked.append(frame)
        except UnreadableError:
            yield from unmarked
            raise
        yield from unmarked

    def innermost(self, state: int, count: int) -> list[RawPythonFrame]:
        """Without marks. The thread may be running."""
        found: list[RawPythonFrame] = []
        with contextlib.suppress(UnreadableError):
            for address, _ in self._chain(state):
                if not self._is_entry_frame(address) and (frame := self._frame(address, 0)):
                    found.append(frame)
                if len(found) == count:
                    break
        return found

    def _chain(self, state: int) -> Iterator[tuple[int, int]]:
        """Each frame, and before 3.12 the CFrame that its evaluation loop keeps on the C stack."""
        layout, word_at = self._layout, self._word_at
        mark = word_at(state + layout.thread_cframe) if layout.thread_cframe else 0
        top = mark + layout.cframe_frame if layout.thread_frame is None else state + layout.thread_frame
        address, seen = word_at(top), set[int]()
        while address:
            require(address not in seen and len(seen) < MAX_DEPTH, "a chain that ends")
            seen.add(address)
            caller = word_at(address + layout.frame_caller)
            yield address, mark if layout.owner_first_entry is None else 0
            if layout.owner_first_entry is None:
                with contextlib.suppress(UnreadableError):  # A core may lack the C stack.
                    outer = word_at(mark + layout.cframe_previous)
                    is_left = layout.thread_frame or word_at(outer + layout.cframe_frame) == caller
                    mark = outer if is_left else mark
            address = caller

    def _is_entry_frame(self, address: int) -> bool:
        first = self._layout.owner_first_entry
        return first is not None and self._word_at(address + self._layout.frame_owner, 1) >= first

    def _code(self, address: int) -> Object | None:
        if address not in self._codes:
            found = self._heap.object_or_none(address)
            self._codes[address] = found if found and found.is_a("code") else None
        return self._codes[address]

    def _frame(self, address: int, mark: int) -> RawPythonFrame | None:
        """None for one that is still being set up, or a trampoline: no traceback shows those."""
        layout, word_at = self._layout, self._word_at
        if not (code := self._code(word_at(address + layout.frame_code) & ~layout.frame_tag_bits)):
            return RawPythonFrame(address, mark, 0, 0)
        if layout.code_bytes is not None:
            offset = 2 * word_at(address + layout.frame_instruction, 4, signed=True)
            return RawPythonFrame(address, mark, code.address, offset)
        start = code.address + layout.code_instructions
        if layout.frame_copy is not None:
            copies = code.integer(layout.code_copies) + layout.copies_entries
            start = word_at(copies + word_at(address + layout.frame_copy, 4) * self._heap.word)
        offset = word_at(address + layout.frame_instruction) - start
        is_early = offset < 2 * code.integer(layout.code_first_traceable, 4)
        if is_early and word_at(address + layout.frame_owner, 1) != layout.owner_generator:
            return None
        return RawPythonFrame(address, mark, code.address, offset)

    def place(self, frame: RawPythonFrame) -> Place | None:
        if not (code := self._code(frame.code)):
            return None
        layout = self._layout
        if frame.code not in self._places:
            runs = []
            with contextlib.suppress(UnreadableError):
                runs = [(0, code.integer(layout.code_first_line, 4)), *line_runs(code)]
            names = [
                _text(code, field) for field in (layout.code_name, layout.code_qualname, layout.code_file)
            ]
            self._places[frame.code] = names, [end for end, _ in runs], [line for _, line in runs]
        (function, qualname, file), ends, lines = self._places[frame.code]
        index = bisect_right(ends, frame.offset)
        line = lines[index] if index < len(lines) else None
        return Place(function, qualname, file, line if line and line > 0 else None)


def _text(code: Object, field: int | None) -> str | None:
    with contextlib.suppress(UnreadableError):
        return None if field is None else scalars.text(code.field(field), MAX_NAME) or None
    return None
