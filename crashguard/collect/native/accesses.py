"""Follow what a source line names, as in `grid->rows[y]`, to find the pointer that an access failed on."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeVar

from crashguard.collect.native.describe import is_python_object
from crashguard.collect.native.values import Value
from crashguard.symbols.dwarf.expressions import NoValueError

MAX_STEPS = 8  # In one path.
MAX_PATHS = 16
VECTOR_BYTES = 64  # The C library's string functions read so far around a pointer.

_NOT_CODE = r"""(["'])(?:\\.|(?!\1).)*\1|//.*|/\*.*?(?:\*/|$)"""
_ROOT = r"(?<![\w.])(?<!->)(?<!::)[A-Za-z_]\w*"
_STEP = r"\s*(?:(->|\.)\s*([A-Za-z_]\w*)|\[((?:[^][]|\[[^][]*\])*)\])"
_UNARY_STAR = r"(?:^|[-=(,;{?:+<>!&|/\[]|\breturn)\s*\*\s*$"
_ADDRESS_ONLY = r"(?:(?<![&\w)\]])(?<![\w)\]] )&|\bsizeof\s*\(?\s*\*?)\s*$"

_TESTED = r"(?<![\w.>*]){0}(?:\?|&&|\|\||[!=]=(?:NULL|nullptr|0))|(?:if|while)\({0}\)|!{0}(?![\w.\[-])"

_Result = TypeVar("_Result")


class Access:
    """The line reads or writes `reached`, through the pointer that it calls `path`."""

    def __init__(self, path: str, pointer: Value, reached: Value | None) -> None:
        self.path, self.pointer = path, pointer
        self.reached = reached  # None if an index is not known.


class SourceLine:
    def __init__(
        self,
        text: str,
        variables: dict[str, Value],
        find_global: Callable[[str], Value | None],
        is_cython: bool,
    ) -> None:
        self._text = re.sub(_NOT_CODE + ("|#.*" if is_cython else ""), " ", text)
        self._tight = re.sub(r"\s+(?!\w)|(?<!\w)\s+", "", self._text)  # With spaces only between words.
        self._variables, self._find_global, self._is_cython = variables, find_global, is_cython
        self.named: dict[str, Value] = {}  # Each path, and each beginning of one.
        self._accesses: list[Access] = []
        for root, _ in zip(re.finditer(_ROOT, self._text), range(4 * MAX_PATHS), strict=False):
            if len(self.named) < MAX_PATHS:
                self._follow(root)

    def _is_member(self, name: str) -> bool:
        this = None if name in self._variables else self._variables.get("this")
        return this is not None and any(each.name == name for each in this.type.target.members)

    def _look_up(self, name: str) -> Value | None:
        """As the language does: a local, a member of `this`, a global."""
        if self._is_member(name):
            return _attempt(lambda: self._variables["this"].element().named(name))
        return self._variables.get(name) or self._find_global(name)

    def _follow(self, root: re.Match[str]) -> None:
        path, value, end = root[0], self._look_up(root[0]), root.end()
        before, accesses = self._text[: root.start()], list[Access]()
        if value and self._is_member(path):
            self.named["this"] = self._variables["this"]
            accesses.append(Access("this", self.named["this"], value))
        for _ in range(MAX_STEPS):
            if value is None:
                break
            self.named[path] = value
            if not (step := re.compile(_STEP).match(self._text, end)):
                if value.type.kind == "pointer" and re.search(_UNARY_STAR, before):
                    accesses.append(Access(path, value, _attempt(value.element)))
                break
            if step[2] is None and self._is_cython and is_python_object(value.type.target):
                break  # A subscript of a Python object is a call.
            is_pointer, reached = value.type.kind == "pointer", self._step(value, step)
            if is_pointer and (step[2] is None or not self._is_called(step) or reached):
                accesses.append(Access(path, value, reached))
            elif is_pointer and any(each.name.startswith("_vptr") for each in value.type.target.members):
                accesses.append(Access(path, value, None))  # The call may be a virtual one.
            elif accesses and (reached or step[2] is None):  # It narrows the last access.
                accesses[-1].reached = reached
            path, value, end = path + "".join(step[0].split()), reached, step.end()
        self._accesses += accesses[:-1] if re.search(_ADDRESS_ONLY, before) else accesses

    def _is_called(self, step: re.Match[str]) -> bool:
        return self._text[step.end() :].lstrip().startswith("(")

    def _step(self, value: Value, step: re.Match[str]) -> Value | None:
        try:
            if step[2]:
                return (value.element() if value.type.kind == "pointer" else value).named(step[2])
            index = self._number(step[3].strip())
            if index is None or value.type.is_reference or value.type.kind not in ("pointer", "array"):
                return None
            is_inside = value.address is not None or value.type.kind == "pointer" or index >= 0
            return value.element(index) if value.type.target.size and is_inside else None
        except NoValueError:
            return None

    def _number(self, text: str) -> int | None:
        """A literal or a variable. Anything else may have changed since, or have side effects."""
        if re.fullmatch(r"0|[1-9]\d{0,18}", text):
            return int(text)
        value = self._look_up(text) if text.isidentifier() else None
        return value.integer() if value and value.type.kind in ("integer", "enum") else None

    def faulted_pointer(self, address: int | None, null_pages: int) -> str | None:
        """The only one through which the line reaches the address. None is an address that no CPU has."""
        exact, near = set(), set()
        for access in self._accesses:
            if (base := _attempt(access.pointer.integer)) is None:
                continue
            start = access.reached.address if access.reached else None
            if address is None:
                is_exact = 0 < (start or base) >> 47 < 0x1FFFF
            else:
                size = (access.reached and access.reached.type.size) or 1
                is_exact = start is not None and 0 <= address - start < size
            if is_exact:
                exact.add(access.path)
            elif start is None and base == 0 and address is not None and address < null_pages:
                near.add(access.path)
        return self._only(exact or near)

    def faulted_argument(self, address: int) -> str | None:
        """The only pointer that the line passes to a function, and that leads to the address."""
        found = set()
        for path, value in self.named.items():
            pattern = rf"[(,](?:\([\w *]+\))?{re.escape(path)}[,)]"
            is_passed = value.type.kind == "pointer" and re.search(pattern, self._tight)
            if (
                is_passed
                and (base := _attempt(value.integer)) is not None
                and abs(address - base) < VECTOR_BYTES
            ):
                found.add(path)
        return self._only(found)

    def _only(self, paths: set[str]) -> str | None:
        """A null pointer that the line tests has not been followed."""
        left = [
            path
            for path in paths
            if _attempt(self.named[path].integer)
            or not re.search(_TESTED.format(re.escape(path)), self._tight)
        ]
        return left[0] if len(left) == 1 else None


def _attempt(read: Callable[[], _Result]) -> _Result | None:
    try:
        return read()
    except NoValueError:
        return None
