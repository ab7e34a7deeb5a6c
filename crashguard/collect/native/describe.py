"""What a report says of a native variable. Numbers and addresses are given; text only with `values`."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator

from crashguard.collect.native.values import Value
from crashguard.report.code import plain_name
from crashguard.report.cython_names import type_name
from crashguard.report.types import Local
from crashguard.report.words import clipped
from crashguard.symbols.dwarf.expressions import NoValueError
from crashguard.symbols.dwarf.types import MAX_DEPTH, Type
from crashguard.target.memory import UnreadableError
from crashguard.target.objects import containers
from crashguard.target.objects.frames import RunningFrame
from crashguard.target.objects.heap import Heap, heap_of
from crashguard.target.objects.values import MAX_SECRET, MAX_TEXT, SHORTEST_ECHO, Values, suggests_secret
from crashguard.target.objects.variables import MAX_NAME, Variables
from crashguard.target.process import Target

MAX_TYPE = 60
MAX_PYTHON_FRAMES = 16  # Searched for secrets, like the next.
MAX_GLOBALS = 500

_PYTHONS_OWN = ("_object", "PyObject")
_BUILT_IN_OBJECT = r"(?:const )?Py(?:Var|Type|Long|Tuple|List|Dict|Bytes|Unicode|ASCII|Code|Frame)Object"
# Members of libstdc++'s containers.
_STRING_DATA, _STRING_LENGTH = ("_M_dataplus", "_M_p"), ("_M_string_length",)
_VECTOR_START, _VECTOR_END = ("_M_impl", "_M_start"), ("_M_impl", "_M_finish")


class Describer:
    def __init__(self, target: Target) -> None:
        self._heap, self._values = heap_of(target), Values() if target.locals == "values" else None
        self._objects = Variables(self._heap, self._values) if self._heap else None
        self._secrets: set[str] = set()  # C strings that were found under a secret's name.
        if self._heap and self._values:
            _withhold_python_secrets(self._heap, self._values, target)

    def remove_echoes(self, found: list[Local]) -> None:
        """Take out each text that holds what was seen elsewhere under a secret's name."""
        for local in found:
            text = local["value"] or ""
            if not self._values or not ("'" in text or '"' in text):
                continue
            if self._values.holds_secret(text) or any(secret in text for secret in self._secrets):
                local["value"] = text.partition(" ")[0] if text.startswith("0x") else None
                local.pop("length", None)

    def describe(self, name: str, value: Value) -> Local:
        declared = type_name(value.type.name)
        declared = declared if len(declared) <= MAX_TYPE else clipped(plain_name(declared), MAX_TYPE)
        local: Local = {"name": name[:MAX_NAME], "type": declared, "shape": None, "value": None}
        try:
            self._add_value(local, value, suggests_secret(name))
        except NoValueError as error:
            local["missing"] = str(error)
        return local

    def _add_value(self, local: Local, value: Value, is_secret: bool) -> None:
        type = value.type
        if type.kind == "pointer":
            local["value"] = hex(value.integer())
            with contextlib.suppress(NoValueError):
                self._add_target(local, value, is_secret)
        elif type.kind == "struct":
            self._add_container(local, value, is_secret)
            if (
                value.address is None
                and type.members
                and not any(value.member(each).is_readable for each in type.members)
            ):
                value.content(type.size or 1)  # To say why.
        elif type.kind == "array":
            if type.count is not None and not is_secret:
                local["length"] = type.count
            if type.target.is_char:
                local["value"] = self._text(value, is_secret, type.count)
        else:
            local["value"] = _number(value)

    def _add_target(self, local: Local, pointer: Value, is_secret: bool) -> None:
        """What a pointer leads to follows its address, as in gdb."""
        text, target = None, pointer.element()
        if not (address := target.address):
            return
        if target.type.is_char:
            text = self._text(target, is_secret)
        elif self._heap and self._objects and is_python_object(target.type):
            text = "<not a live object>"
            if live := self._heap.object_or_none(address):
                seen = self._objects.describe(local["name"], live)
                text = f"<{' '.join(filter(None, [seen['type'], seen['value']]))}>"
                local.update(seen | {"type": local["type"], "value": local["value"], "id": hex(address)})
        elif target.type.kind == "struct":
            self._add_container(local, target, is_secret)
        elif pointer.type.is_reference:
            text = _number(target)
        if text:
            local["value"] = f"{hex(address)} {text}"

    def _add_container(self, local: Local, value: Value, is_secret: bool) -> None:
        if value.address is None:  # GCC may go on giving the first values of one that it has split up.
            return
        with contextlib.suppress(NoValueError):
            if (data := _inner(value, _STRING_DATA)) and (size := _inner(value, _STRING_LENGTH)):
                if not is_secret:
                    local["length"] = size.integer() % (1 << 63)
                if data.type.target.is_char and (
                    text := self._text(data.element(), is_secret, size.integer())
                ):
                    local["value"] = " ".join(filter(None, [local["value"], text]))
            elif (start := _inner(value, _VECTOR_START)) and (end := _inner(value, _VECTOR_END)):
                stride = start.type.target.size if start.type.kind == "pointer" else None
                count, odd = divmod(end.integer() - start.integer(), stride) if stride else (-1, 0)
                if 0 <= count < 1 << 63 and not odd:
                    local["length"] = count

    def _text(self, start: Value, is_secret: bool, most: int | None = None) -> str | None:
        """Only the whole of a short, printable string: a secret that was cut would not be recognised."""
        if not self._values or not self._heap or start.address is None:
            return None
        longest = MAX_SECRET if is_secret else MAX_TEXT
        size = longest + 1 if most is None else min(most, longest + 1)
        content, terminator, _ = self._heap.memory.read_up_to(start.address, size).partition(b"\0")
        text = content.decode(errors="surrogateescape")
        if len(content) > longest or not (terminator or len(content) == most):
            return None
        if is_secret and len(text) >= SHORTEST_ECHO:
            self._secrets.add(repr(text)[1:-1])
        return repr(text) if not is_secret and "".join(text.split()).isprintable() else None


def _withhold_python_secrets(heap: Heap, values: Values, target: Target) -> None:
    """What Python code calls `password` may have any name in C."""
    values.withhold_environment(heap)
    variables = Variables(heap, values)
    for live in target.python_frames[:MAX_PYTHON_FRAMES]:
        with contextlib.suppress(UnreadableError):
            frame = RunningFrame(heap, live)
            entries = containers.entries(frame.namespace() or frame.globals(), MAX_GLOBALS)
            named = {containers.key_text(heap, key) or "": value for key, value in entries}
            for name, address in (named | frame.variables()).items():
                if not name.startswith("__") and (value := heap.object_or_none(address)):
                    variables.describe(name, value)
                    variables.inside(name, value, "")


def _number(value: Value) -> str | None:
    type = value.type
    if type.kind == "float":
        return value.real()
    if type.kind not in ("integer", "bool", "enum"):
        return None
    number = value.integer()
    name = type.enumerator(number) if type.kind == "enum" else None
    if type.kind == "bool":
        name = {0: "false", 1: "true"}.get(number)
    return name or str(number)


def _inner(value: Value, path: tuple[str, ...]) -> Value | None:
    first = value.named(path[0])
    return _inner(first, path[1:]) if first and path[1:] else first


def is_python_object(type: Type) -> bool:
    """Whether it starts with a PyObject, as PyObject_HEAD makes it."""
    for _ in range(MAX_DEPTH):
        if type.tag_name in _PYTHONS_OWN:
            return True
        if not type.members or type.members[0].offset:
            break
        type = type.members[0].type
    return False


def members(value: Value) -> dict[str, Value]:
    """Those of a struct, less a Python object's head and the insides of C++'s library."""
    if value.type.tag_name in _PYTHONS_OWN or re.fullmatch(_BUILT_IN_OBJECT, value.type.name):
        return {}
    shown = (
        each for each in value.type.members if not each.name.startswith(("_M_", "__", "_vptr", "ob_base"))
    )
    return {each.name: value.member(each) for each in shown}


def one_level(name: str, value: Value) -> Iterator[tuple[str, Value]]:
    """The members of a struct, or of one that a pointer leads to."""
    with contextlib.suppress(NoValueError):
        link = "."
        if value.type.kind == "pointer":
            link, value = "." if value.type.is_reference else "->", value.element()
            value.content(1)
        yield from ((f"{name}{link}{inner}", member) for inner, member in members(value).items())
