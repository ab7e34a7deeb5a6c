"""What a report says of a variable, and of what lies one level inside it."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Literal

from crashguard.report.secrets import scrub
from crashguard.report.types import Local
from crashguard.target.memory import UnreadableError
from crashguard.target.objects import arrays, attributes, containers, scalars
from crashguard.target.objects.heap import Heap, Object
from crashguard.target.objects.values import Values, suggests_secret

MAX_ITEMS_SEARCHED = 16  # In a list or tuple.
MAX_MEMBERS_SEARCHED = 64  # In a dict or an object.
MAX_SEARCHED = 4000  # For one report.
MAX_ITEMS_SHOWN = 4
MAX_MEMBERS_SHOWN = 8
MAX_NESTING = 2  # Of lists and tuples in a member.
MAX_NESTED_ITEMS = 2
MAX_NAME = 100
MAX_KEY = 40
MAX_NUMBER_KEY = 999

CODE_LAYOUTS = ("module", "type", "function", "builtin_function_or_method", "method")

# A key is the program's data. One that reads like a name is shown; an address or a hash is not.
_NAME_LIKE = r"[A-Za-z]*\d{0,3}(?:[._/ -][A-Za-z]*\d{0,3})*"
_PATH = re.compile(r"(?<![\w.])(\w+)(\.\w+|\[[^][]*\])")

_Kind = Literal["index", "key", "attribute"]


class Variables:
    def __init__(self, heap: Heap, values: Values | None) -> None:
        self._heap, self._values = heap, values
        self._searched = 0

    def describe(self, name: str, value: Object | None, is_secret: bool = False) -> Local:
        local: Local = {"name": name[:MAX_NAME], "type": None, "shape": None, "value": None}
        if value is None:
            return local
        local["type"], local["id"] = value.type.name, hex(value.address)
        is_secret = is_secret or suggests_secret(name)
        with contextlib.suppress(UnreadableError):
            if value.is_a(*arrays.LAYOUTS):
                local["shape"], dtype = arrays.array(value)
                if dtype:
                    local["dtype"] = dtype
            elif not (is_secret and value.is_a("str", "bytes", "bytearray")):
                length = containers.length(value)
                if length is not None:
                    local["length"] = length
        if self._values and is_secret:
            self._values.withhold(value)
        elif self._values:
            local["value"] = self._values.short(value)
        return local

    def inside(self, name: str, owner: Object, line: str) -> list[Local]:
        """The members that the source line names, then the arrays."""
        if self._searched >= MAX_SEARCHED or owner.is_a(*CODE_LAYOUTS, *scalars.SCALAR_LAYOUTS):
            return []
        is_secret = suggests_secret(name)
        named = {path.replace('"', "'") for root, path in _PATH.findall(line) if root == name}
        if owner.is_a("tuple") and owner.type.name != "tuple":
            named.clear()  # The items of a named tuple have names that are not seen here.
        most = MAX_ITEMS_SHOWN if owner.is_a("list", "tuple") else MAX_MEMBERS_SHOWN
        found: list[tuple[str, Object, bool]] = []
        with contextlib.suppress(UnreadableError):
            label = 0  # The item before, which may name this one, as in ["--token", ...].
            for kind, key, address in _members(owner):
                self._searched += 1
                follows_name = bool(label and suggests_secret(containers.key_text(self._heap, label) or ""))
                label = address if kind == "index" and self._values else 0
                if (member := self._heap.object_or_none(address)) is None or member.is_a(*CODE_LAYOUTS):
                    continue
                is_array = member.is_a(*arrays.LAYOUTS)
                below = list(_arrays_in(member, MAX_NESTING)) if len(found) < most else []
                if is_array or below or named or self._values:
                    text = key if isinstance(key, str) else containers.key_text(self._heap, key)
                    is_hidden = is_secret or follows_name or suggests_secret(text or "")
                    if is_hidden and self._values:
                        self._values.withhold(member)
                    step = self._step(kind, key, None if is_secret and kind == "key" else text)
                    if is_array or step in named:
                        found.append((step, member, is_hidden))
                    found += [(step + indexes, array, is_hidden) for indexes, array in below]
        found.sort(key=lambda entry: entry[0] not in named)
        return [self.describe(name + step, member, is_hidden) for step, member, is_hidden in found[:most]]

    def _step(self, kind: _Kind, key: str | int, text: str | None) -> str:
        """The way from the owner to a member, as in `.data`, `[0]` or `['image']`."""
        if kind == "index":
            return f"[{key}]"
        if kind == "attribute":
            return f".{text}" if text and text.isidentifier() else ".?"
        if text is not None:
            is_plain = len(text) <= MAX_KEY and re.fullmatch(_NAME_LIKE, text) and scrub(text) == text
            return f"[{text!r}]" if is_plain else "[...]"
        with contextlib.suppress(UnreadableError):
            if abs(number := scalars.integer(self._heap.object_at(int(key)))) <= MAX_NUMBER_KEY:
                return f"[{number}]"
        return "[...]"


def _arrays_in(value: Object, depth: int) -> Iterator[tuple[str, Object]]:
    """Iterators and batches wrap their arrays, as in `self.data = [("image", array)]`."""
    if depth and value.is_a("list", "tuple"):
        with contextlib.suppress(UnreadableError):
            for index, address in enumerate(containers.items(value, MAX_NESTED_ITEMS)):
                item = value.heap.object_at(address)
                if item.is_a(*arrays.LAYOUTS):
                    yield f"[{index}]", item
                yield from ((f"[{index}]{rest}", array) for rest, array in _arrays_in(item, depth - 1))


def _members(owner: Object) -> Iterator[tuple[_Kind, str | int, int]]:
    """The kind of each, its name or the address of its key, and its address."""
    if owner.is_a("list", "tuple"):
        for index, item in enumerate(containers.items(owner, MAX_ITEMS_SEARCHED)):
            yield "index", str(index), item
    elif owner.is_a("dict"):
        for key, item in containers.entries(owner, MAX_MEMBERS_SEARCHED):
            yield "key", key, item
    for slot, item in attributes.slots(owner):
        yield "attribute", slot, item
    for key, item in attributes.dict_entries(owner, MAX_MEMBERS_SEARCHED):
        yield "attribute", key, item
