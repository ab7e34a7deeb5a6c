"""Last words that went to a pipe or a terminal, from what their printing left on the thread's stack.

Two witnesses must agree: the stack, and a constant that the dying code had at hand.
"""

import re
import struct
from collections.abc import Iterable, Iterator
from itertools import pairwise

from crashguard.collect.constants import MIN_PHRASE, Constant, Constants
from crashguard.facts import Facts, last_words
from crashguard.target.memory import ProcessMemory
from crashguard.target.process import Target

DEAD_BYTES = 24 << 10  # Below the stack pointer, where the frames of calls that have returned still lie.
LIVE_BYTES = 32 << 10
MAX_TEXT = 2_000
MAX_POINTERS = 1_024

_TEXT = rb"[^\0-\x08\x0b-\x1f\x7f]"
# Before 2.37, glibc prints to an unbuffered stream through a FILE on the stack (buffered_vfprintf).
_HELPER_FLAGS = struct.pack("<I", 0xFBAD8004)
# Functions that print the text that they are given, and what some put before it.
_PRINTERS = (
    r"_?Py_Fatal(?:Refcount)?Error(?:Func)?$|_gfortran_runtime_error(?:_at)?$"
    r"|Tcl_Panic$|QMessageLogger::fatal"
)
_OPENINGS = {
    "_?Py_Fatal": "Fatal Python error: ",
    "_gfortran_runtime_error": "Fortran runtime error: ",
    "_gfortran_stop_string": "STOP ",
    "_gfortran_error_stop_string": "ERROR STOP ",
}
_STOPS = r"_gfortran_(?:error_)?stop_string"
_UNIX_STREAM = struct.Struct("<40xQqiii")  # libgfortran 5: buffer, its size, fd, active, ndirty.


class StackWords:
    def __init__(self, facts: Facts, target: Target, memory: ProcessMemory, constants: Constants) -> None:
        self._facts, self._target, self._memory, self._constants = facts, target, memory, constants
        stack = target.threads.native_stacks.get(target.incident.thread)
        raws = stack.frames if stack and constants.frames else []
        outermost = constants.frames[-1]["address"] if raws else None
        beyond = next((i + 1 for i, raw in enumerate(raws[:-1]) if hex(raw.address) == outermost), 0)
        pointer, end = (raws[0].stack_pointer, raws[beyond].stack_pointer) if raws else (0, 0)
        region = facts.maps.containing(pointer)
        self._start = max(pointer - DEAD_BYTES, region.start) if region else pointer
        self._bytes = memory.read_up_to(self._start, min(max(end - self._start, 0), DEAD_BYTES + LIVE_BYTES))
        self._live = memory.words_between(pointer, end, LIVE_BYTES)
        self._dead = memory.words_between(self._start, pointer, DEAD_BYTES)[::-1]
        self._pointers = [*facts.registers.values(), *self._live]

    def message(self) -> str | None:
        """None if there are two candidates, since one of them is then left from earlier."""
        for source in (
            *(self._fortran_stop, self._older_fortran_stop, self._glib_assertion),
            *(self._printed, self._formatted, self._held, self._qt_string, self._passed),
        ):
            if found := {text.strip() for text in source()}:
                longest = max(found, key=len)
                opening = next((text for name, text in _OPENINGS.items() if self._is_in(name)), "")
                is_alone = all(text in longest for text in found)
                return opening + longest.removeprefix(opening) if is_alone else None
        return None

    def unflushed_fortran_output(self) -> str:
        """Unit 6's buffer, to which the parameter block of the last PRINT or WRITE still leads."""
        memory = self._memory
        for unit in self._writable(self._live) if memory.word == 8 else ():
            head = memory.read_up_to(unit, 16)
            stream = memory.read_up_to(int.from_bytes(head[8:], "little"), _UNIX_STREAM.size)
            if head[:4] == b"\6\0\0\0" and len(stream) == _UNIX_STREAM.size:
                buffer, size, descriptor, _, dirty = _UNIX_STREAM.unpack(stream)
                if descriptor == 1 and 0 < dirty <= size:
                    count = min(dirty, MAX_TEXT)
                    return memory.read_up_to(buffer + dirty - count, count).decode(errors="replace")
        return ""

    def _writable(self, pointers: Iterable[int]) -> list[int]:
        regions = ((each, self._facts.maps.containing(each)) for each in dict.fromkeys(pointers))
        return [each for each, region in regions if region and "w" in region.permissions][:MAX_POINTERS]

    def _text_at(self, address: int, size: int) -> str:
        content = self._memory.read_up_to(address, size) if 0 < size <= MAX_TEXT else b""
        return content.decode(errors="replace") if re.fullmatch(_TEXT + b"+", content) else ""

    def _is_vouched_for(self, text: str) -> bool:
        is_qts = self._is_in("QMessageLogger::fatal") and last_words.says(last_words.QT, text)
        return is_qts or any(map(self._constants.give, text.splitlines()))

    def _fortran_stop(self) -> Iterator[str]:
        """The iovecs that it gave to writev are still in the frame of _gfortran_stop_string."""
        words = self._live if self._is_in(_STOPS) else ()
        for index in range(len(words) - 5):
            if words[index + 1] in (5, 11) and words[index + 5] == 1:
                opening, text, end = (self._text_at(*words[at : at + 2]) for at in range(index, index + 6, 2))
                if opening in ("STOP ", "ERROR STOP ") and text and end == "\n":
                    yield text

    def _older_fortran_stop(self) -> Iterator[str]:
        """Before GCC 9 it held the pointer and the length in two registers, which exit() has saved."""
        given = {constant.address: constant.text for constant in self._given_to(_STOPS)}
        for pair in pairwise(self._live):
            for address, length in (pair, pair[::-1]):
                if address in given and len(given[address].partition("\n")[0]) >= length > 3:
                    yield given[address][:length]

    def _glib_assertion(self) -> Iterator[str]:
        """It keeps the text in __glib_assert_msg, among its few variables."""
        frames = (each for each in self._constants.frames[:1] if "/libglib-2" in (each["library"] or ""))
        for module in filter(None, (self._target.module_at(int(f["address"] or "0", 16)) for f in frames)):
            texts = self._strings(self._memory.words_between(module.dynamic, module.end, LIVE_BYTES))
            yield from (text for text in texts if last_words.says(last_words.ASSERTION, text))

    def _printed(self) -> Iterator[str]:
        word = self._memory.word
        for found in re.finditer(re.escape(_HELPER_FLAGS), self._bytes):
            address = self._start + found.start()
            start, end, *_ = (*self._memory.words_between(address + 4 * word, address + 6 * word), 0, 0)
            is_on_stack = self._start <= start < self._start + len(self._bytes)
            if is_on_stack and self._is_vouched_for(text := self._text_at(start, end - start)):
                yield text

    def _formatted(self) -> Iterator[str]:
        """Where no length is known, the constant must give both the start and the end."""
        for constant in self._constants.at_hand:
            first, *others = (literal.encode() for literal in constant.literals)
            if others and not others[-1]:
                others[-1] = b"\n"
            if len(first) >= MIN_PHRASE and (others or first.endswith(b"\n")):
                for found in re.finditer(re.escape(first) + _TEXT + b"{0,%d}" % MAX_TEXT, self._bytes):
                    end = len(first)
                    for literal in others:
                        end = end and (at := found[0].find(literal, end)) >= 0 and at + len(literal)
                    if end:
                        yield found[0][:end].decode(errors="replace")

    def _held(self) -> Iterator[str]:
        """A string that was formatted on the heap, as GLib's errors are."""
        for text in self._strings(self._pointers):
            if any(_is_format_of(text, constant) for constant in self._constants.at_hand):
                yield text

    def _qt_string(self) -> Iterator[str]:
        """The QString that qFatal made. Later releases free it, which spoils only its header."""
        pointers = [*self._pointers, *self._dead] if self._is_in("QMessageLogger::fatal") else []
        for address in self._writable(pointers):
            found = re.match(rb"((?:[\n -~]\0){12,})\0\0", self._memory.read_up_to(address, 2 * MAX_TEXT))
            if found and self._is_vouched_for(text := found[1].decode("utf-16-le")):
                yield text

    def _passed(self) -> Iterator[str]:
        """A constant that was given to such a function, whose pointer has then reached the stack."""
        for constant in self._given_to(_PRINTERS):
            is_sentence = " " in constant.text and len(constant.literals) == 1
            is_place = constant.text.startswith(("At line ", "In file "))  # Fortran's other argument.
            if is_sentence and not is_place and constant.address in (*self._pointers, *self._dead):
                yield constant.text

    def _strings(self, pointers: Iterable[int]) -> Iterator[str]:
        for address in self._writable(pointers):
            if found := re.match(b"(%b+)\0" % _TEXT, self._memory.read_up_to(address, MAX_TEXT)):
                yield found[1].decode(errors="replace")

    def _given_to(self, pattern: str) -> Iterator[Constant]:
        """Those that were at hand where a function of that name was called."""
        for callee, caller in pairwise(self._constants.frames):
            if re.match(pattern, callee["function"] or ""):
                yield from (constant for constant in self._constants.at_hand if constant.frame is caller)

    def _is_in(self, pattern: str) -> bool:
        return any(re.match(pattern, frame["function"] or "") for frame in self._constants.frames)


def _is_format_of(text: str, constant: Constant) -> bool:
    """Only a format shows that the text is a message, and no data that the code compares with a constant."""
    literals = constant.literals
    return len(literals) > 1 and len("".join(literals)) >= MIN_PHRASE and constant.gives(text)
