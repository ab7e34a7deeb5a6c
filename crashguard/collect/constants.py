"""The text constants of the code that ended the process, by which its own words are known.

The code is searched, not decoded. A stray match is harmless: a constant only vouches for text that was
found elsewhere.
"""

import re
import struct
from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from crashguard.facts import Facts
from crashguard.report.roles import is_c_library, is_interpreter, is_plumbing
from crashguard.report.types import NativeFrame
from crashguard.target.memory import ProcessMemory

MAX_FRAMES = 10
MAX_CONSTANT = 600
MAX_SEARCHED_BYTES = 64 << 20
CODE_BYTES = 320  # Before a call.
MIN_PHRASE = 12  # Any large library holds the shorter ones.

_CONVERSION = r"%[-+ #0']*[\d*]*(?:\.[\d*]*)?(?:hh|ll|[hlLqjzt])?[a-zA-Z%]"


class Constant(NamedTuple):
    address: int
    text: str
    frame: NativeFrame

    @property
    def literals(self) -> list[str]:
        """What lies between its printf conversions."""
        return re.split(_CONVERSION, self.text)

    def gives(self, line: str) -> bool:
        """Whether printing it could have made the line or, if it is long, a part of the line."""
        line = line.strip()
        for own in filter(None, map(str.strip, self.text.splitlines())):
            literals = re.split(_CONVERSION, own)
            length = len("".join(literals))
            # Fortran's constants have no NUL between them, and perror adds its own words.
            starts_alike = len(own) >= MIN_PHRASE and line.startswith(own[:MIN_PHRASE])
            if starts_alike or (length > 3 and line.startswith(f"{own}: ")):
                return True
            is_whole = line.startswith(literals[0]) and line.endswith(literals[-1])
            if (length >= MIN_PHRASE or (length > 3 and is_whole)) and _holds_in_order(line, literals):
                return True
        return False


def _holds_in_order(line: str, literals: list[str]) -> bool:
    at = 0
    for literal in literals:
        if (at := line.find(literal, at)) < 0:
            return False
        at += len(literal)
    return True


class Constants:
    def __init__(self, facts: Facts, memory: ProcessMemory) -> None:
        self._facts, self._memory = facts, memory
        run = list(takewhile(lambda frame: frame["trust"] != "scan", facts.native_run))
        fatal = [index for index, frame in enumerate(run) if "Py_Fatal" in (frame["function"] or "")]
        # The interpreter's constants count only where it gives up itself.
        self.frames = [
            frame
            for index, frame in enumerate(run)
            if frame["library"]
            and not is_c_library(frame["library"])
            and (
                not is_plumbing(frame["library"], facts.report)
                or (fatal and index <= fatal[-1] + 1 and is_interpreter(frame["library"], facts.report))
            )
        ][:MAX_FRAMES]

    @cached_property
    def at_hand(self) -> list[Constant]:
        """Those that the code takes just before the calls that are under way."""
        return [constant for frame in self.frames for constant in self._taken_by(frame)]

    def give(self, line: str) -> bool:
        return any(constant.gives(line) for constant in self.at_hand)

    def hold_words_of(self, line: str) -> bool:
        """Whether the line's first or longest phrase is anywhere in the two innermost libraries."""
        if not (phrases := re.findall(r"[A-Za-z']{2,}(?: [A-Za-z']+)+", line)):
            return False
        wanted = {" ".join(phrase.split()[:4]).encode() for phrase in (phrases[0], max(phrases, key=len))}
        paths = dict.fromkeys(frame["library"] for frame in self.frames)
        own = [path for path in paths if not is_plumbing(path, self._facts.report)][:2]
        regions = (each for each in self._facts.maps if each.path in own and each.permissions[:2] == "r-")
        read = self._memory.read_up_to
        contents = (read(each.start, min(each.end - each.start, MAX_SEARCHED_BYTES)) for each in regions)
        return any(
            phrase in content for content in contents for phrase in wanted if len(phrase) >= MIN_PHRASE
        )

    def _taken_by(self, frame: NativeFrame) -> Iterator[Constant]:
        scan = _SCANS.get(self._facts.architecture or "")
        end, offset = int(frame["address"] or "0", 16), int(frame["offset"] or "0", 16)
        start = end - min(offset - int(frame.get("function_offset") or "0", 16), CODE_BYTES)
        for address in dict.fromkeys(
            scan(self._memory.read_up_to(start, end - start), start) if scan else ()
        ):
            region = self._facts.maps.containing(address)
            if region and region.path == frame["library"] and region.permissions[:2] == "r-":
                found = re.match(rb"[\t\n -~]{4,}", self._memory.read_up_to(address, MAX_CONSTANT))
                if found:
                    yield Constant(address, found[0].decode(), frame)


def _scan_x86_64(code: bytes, address: int) -> Iterator[int]:
    for found in re.finditer(rb"(?s)(?=[\x48\x4c]\x8d[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](....))", code):
        yield address + found.end(1) + int.from_bytes(found[1], "little", signed=True)  # lea reg, [rip+d]
    for found in re.finditer(rb"(?s)(?=[\xb8-\xbf](....))", code):
        yield int.from_bytes(found[1], "little")  # mov reg, imm32, in an executable that is not PIE.


def _scan_aarch64(code: bytes, address: int) -> Iterator[int]:
    pages: dict[int, int] = {}
    for index, [word] in enumerate(struct.iter_unpack("<I", code[: len(code) & ~3])):
        if word & 0x9F000000 == 0x90000000:  # adrp
            distance = (word >> 3 & 0x1FFFFC) | (word >> 29 & 3)
            pages[word & 31] = ((address + 4 * index >> 12) + distance - (distance >> 20 << 21)) << 12
        elif word & 0xFFC00000 == 0x91000000 and word >> 5 & 31 in pages:  # add x, page, offset
            yield pages[word >> 5 & 31] + (word >> 10 & 0xFFF)


_SCANS = {"x86_64": _scan_x86_64, "aarch64": _scan_aarch64}
