"""A picture of where the fault address lies among its neighbours in the memory map."""

from bisect import bisect_right
from os.path import basename
from typing import NamedTuple

from crashguard.render.html.markup import Html, tag
from crashguard.report.types import Mapping, ReportData
from crashguard.report.words import byte_size

NEIGHBOURS = 2  # On each side.
WIDTH, HEIGHT, TOP, BLOCK_HEIGHT = 960, 148, 50, 68
CHARACTER_WIDTH = 7.4


class _Block(NamedTuple):
    start: int
    end: int | None  # None: up to the top of the address space.
    mapping: Mapping | None  # None: a hole.

    def holds(self, address: int) -> bool:
        return self.start <= address and (self.end is None or address < self.end)


def fault_picture(report: ReportData) -> Html | None:
    address = report["signal"] and report["signal"]["address"]
    if not address or not report["memory_map"]:
        return None
    fault = int(address, 16)
    blocks = _blocks(report["memory_map"], fault)
    hit = next(index for index, block in enumerate(blocks) if block.holds(fault))
    shown = blocks[max(hit - NEIGHBOURS, 0) : hit + NEIGHBOURS + 1]
    width = WIDTH / len(shown)
    drawn = [_draw(block, index * width, width, fault) for index, block in enumerate(shown)]
    caption = _caption(blocks, hit, fault)
    picture = tag("svg", *drawn, viewBox=f"0 0 {WIDTH} {HEIGHT}", role="img", aria_label=caption)
    return tag("figure.map", tag("div.scroll", picture), tag("figcaption", f"{caption} Not to scale."))


def _blocks(mappings: list[Mapping], fault: int) -> list[_Block]:
    """The mappings nearest the fault, with the holes between them."""
    ordered = sorted(mappings, key=lambda mapping: int(mapping["start"], 16))
    after = bisect_right([int(mapping["start"], 16) for mapping in ordered], fault)
    first = max(after - NEIGHBOURS - 1, 0)
    blocks, position = [], int(ordered[first]["start"], 16) if after else 0
    for mapping in ordered[first : after + NEIGHBOURS]:
        start, end = int(mapping["start"], 16), int(mapping["end"], 16)
        if start > position:
            blocks.append(_Block(position, start, None))
        blocks.append(_Block(start, end, mapping))
        position = end
    return [*blocks, _Block(position, None, None)] if fault >= position else blocks


def _name(block: _Block) -> str:
    if block.mapping is None:
        return "not mapped"
    return basename(block.mapping["path"] or "") or "anonymous memory"


def _caption(blocks: list[_Block], hit: int, fault: int) -> str:
    block = blocks[hit]
    if block.mapping:
        where = f"{byte_size(fault - block.start)} into {_name(block)} ({block.mapping['permissions']})"
        return f"The address {fault:#x} is {where}."
    distances = []
    if hit:
        distances.append(f"{byte_size(fault - block.start)} past the end of {_name(blocks[hit - 1])}")
    if block.end is not None:
        distances.append(f"{byte_size(block.end - fault)} below {_name(blocks[hit + 1])}")
    return f"The address {fault:#x} is in no mapping: it is {' and '.join(distances)}."


def _draw(block: _Block, x: float, width: float, fault: int) -> Html:
    permissions = block.mapping["permissions"] if block.mapping else ""
    use = (
        "code" if "x" in permissions else "data" if "w" in permissions else "fixed" if permissions else "hole"
    )
    size = "" if block.end is None else byte_size(block.end - block.start)
    room, name = int((width - 24) / CHARACTER_WIDTH), _name(block)
    return tag(
        f"g.{use}.hit" if block.holds(fault) else f"g.{use}",
        tag("title", (block.mapping and block.mapping["path"]) or name),
        tag("rect", x=round(x + 2), y=TOP, width=round(width - 4), height=BLOCK_HEIGHT, rx=6),
        tag("text.name", name if len(name) <= room else f"{name[: room - 1]}…", x=round(x + 14), y=TOP + 29),
        tag("text.dim", f"{permissions} {size}".strip(), x=round(x + 14), y=TOP + 49),
        tag("text.dim", f"{block.start:#x}", x=round(x + 2), y=TOP + BLOCK_HEIGHT + 20),
        _marker(block, x, width, fault) if block.holds(fault) else None,
    )


def _marker(block: _Block, x: float, width: float, fault: int) -> Html:
    share = 0.5 if block.end is None else (fault - block.start) / (block.end - block.start)
    at = round(x + 10 + share * (width - 20))
    anchor, shift = ("start", -8) if at < 120 else ("end", 8) if at > WIDTH - 120 else ("middle", 0)
    return tag(
        "g.marker",
        tag("path", d=f"M{at} {TOP + 4}l-8 -16h6v-12h4v12h6z"),
        tag("text", f"fault at {fault:#x}", x=at + shift, y=TOP - 32, text_anchor=anchor),
    )
