"""Read a sanitizer's own report. compiler-rt's asan_errors.cpp and asan_descriptions.cpp write it."""

import re

from crashguard.collect.stacks import Stacks
from crashguard.facts import Facts
from crashguard.facts.sanitizer import Verdict
from crashguard.report.types import Frame
from crashguard.report.words import counted
from crashguard.target.process import Target, is_sanitizer
from crashguard.target.threads import RawNativeFrame

MAX_FRAMES = 32
MAX_LINE = 400

_OPENING = r"(?m)^(?:==\d+==)?(?:ERROR|WARNING): (\w+Sanitizer): (.*)"
_UNDEFINED = r"(?m)^(\S.*?): runtime error: (.*)"
_PLACES = (
    r"(?m)^0x\w+ is located (.+)"
    r"|^ *\[\d+, \d+\) ('.*?) <== Memory access at offset \d+ (.*) this variable"
    r"|^ *Location is (.+)"
)
_TITLES = {
    r"^freed by thread.* here:$": "Freed by",
    r"^(?:previously )?allocated by thread.* here:$": "Allocated by",
}
_INTERCEPTOR = r"(?m)^ *#0 0x\w+ in (?:_+interceptor_|__asan_(?=mem))(\w+)"
_BY_FRAME_POINTER = 2


def examine(facts: Facts, target: Target, text: str) -> None:
    """Set `facts.sanitizer`, and the message."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", text)
    facts.sanitizer = Verdict()
    found = [*re.finditer(_OPENING, text), *re.finditer(_UNDEFINED, text)]
    # Errors that the program outlived come first.
    if not (last := max(found, key=lambda each: each.start(), default=None)):
        return
    if last.re.pattern == _UNDEFINED:
        facts.sanitizer = Verdict("UndefinedBehaviorSanitizer", last[2][:MAX_LINE], details=(last[1],))
        facts.report["message"] = last[0][:MAX_LINE]
        return
    text = text[last.start() :]
    opening = re.sub(r" (?:at |\()pc 0x.*| \(pid=\d+\)| in thread T\d+.*", "", last[2])[:MAX_LINE]
    summary = re.search(r"(?m)^SUMMARY: AddressSanitizer: ([\w-]+)", text)
    access = re.search(r"(?mi)^ *(read|write) of size (\d{1,20}) ", text)
    through = re.search(_INTERCEPTOR, text.partition("\n\n")[0])
    facts.report["message"] = f"{last[1]}: {opening}"
    facts.sanitizer = Verdict(
        last[1],
        summary[1] if summary else re.split(r" on | \(|:", opening)[0],
        f"{access[1].lower()} of {counted(int(access[2]), 'byte')}" if access else None,
        through[1] if through else None,
        tuple(_place(each)[:MAX_LINE] for each in re.finditer(_PLACES, text))[:2],
        tuple((title, frames) for each, title in _TITLES.items() if (frames := _stack(each, text, target))),
    )


def _place(found: re.Match[str]) -> str:
    if found[2]:
        return f"The access {found[3]} the local variable {found[2]}."
    place = re.sub(r" [\[(]0x[\w,]+\)| at 0x\w+.*", "", found[1] or found[4])
    return f"The address is {place.rstrip('.')}."


def _stack(heading: str, text: str, target: Target) -> list[Frame]:
    """It prints the address of each call's last byte, once for each function that is inlined there."""
    found = re.search(rf"(?m){heading}((?:\n +#\d+ .*)+)", text)
    lines = re.findall(r"#\d+ 0x([0-9a-f]{1,16})", found[1]) if found else []
    addresses = [int(each, 16) + 1 for each, last in zip(lines, ["", *lines], strict=False) if each != last]
    stacks = Stacks(target)
    return [
        stacks.frame(RawNativeFrame(address, 0, 0, _BY_FRAME_POINTER))
        for address in addresses[:MAX_FRAMES]
        if (name := target.library_name(address)) and not is_sanitizer(name)
    ]
