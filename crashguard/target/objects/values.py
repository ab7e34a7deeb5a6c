"""Short values as text, for `locals="values"`."""

from __future__ import annotations

import contextlib
import re
from functools import lru_cache

from crashguard.report.secret_names import looks_secret, mentions_secret
from crashguard.report.secrets import REMOVED
from crashguard.target.memory import UnreadableError
from crashguard.target.objects import containers, scalars
from crashguard.target.objects.attributes import attribute, module_global
from crashguard.target.objects.heap import Heap, Object, require

MAX_TEXT = 80  # Longer text is left out whole: a secret that was cut would no longer be recognised.
MAX_ITEMS = 8
MAX_NESTING = 2
MAX_VALUE = 120
MAX_SECRET = 4096
MAX_VARIABLES = 1000
SHORTEST_ECHO = 4  # A shorter secret would take innocent values with it.

_BRACKETS = {"list": ("[", "]"), "tuple": ("(", ")"), "dict": ("{", "}")}


@lru_cache(1024)
def suggests_secret(name: str) -> bool:
    """Stricter than for free text, since a value is cheap to lose: `password_2` and `secret_data` count."""
    ends = re.finditer(r"[\W_]|(?<=[a-z])[A-Z]|$", name[:200]) if mentions_secret(name) else ()
    return any(looks_secret(name[: end.start()]) for end in ends)


class Values:
    """Writes values, and remembers the secrets that it passed, since they may turn up under other names."""

    def __init__(self) -> None:
        self._secrets: set[str] = set()

    def _add_secret(self, secret: str) -> None:
        if len(secret) >= SHORTEST_ECHO:
            self._secrets |= {secret, repr(secret)[1:-1]}

    def withhold(self, value: Object) -> None:
        """Remember the text that lies under a secret's name, also one level inside."""
        with contextlib.suppress(UnreadableError):
            if value.is_a("dict"):
                addresses = [item for _, item in containers.entries(value, MAX_ITEMS)]
            else:
                is_sequence = value.is_a("list", "tuple")
                addresses = list(containers.items(value, MAX_ITEMS)) if is_sequence else [value.address]
            for part in filter(None, map(value.heap.object_or_none, addresses)):
                if part.is_a("str"):
                    self._add_secret(scalars.text(part, MAX_SECRET))
                elif part.is_a("bytes"):
                    self._add_secret(scalars.data(part, MAX_SECRET).decode(errors="replace"))

    def withhold_environment(self, heap: Heap) -> None:
        with contextlib.suppress(UnreadableError):
            variables = attribute(module_global(heap, "os", "environ"), "_data")
            for name, value in containers.entries(variables, MAX_VARIABLES):
                if suggests_secret(scalars.data(heap.object_at(name), MAX_SECRET).decode(errors="replace")):
                    self.withhold(heap.object_at(value))

    def holds_secret(self, text: str) -> bool:
        return any(secret in text for secret in self._secrets)

    def short(self, value: Object) -> str | None:
        """As `repr` would write a scalar, or small lists, tuples and dicts of them."""
        try:
            text = self._written(value, MAX_NESTING)
        except UnreadableError:
            return None
        return text if len(text) <= MAX_VALUE else None

    def _written(self, value: Object, depth: int) -> str:
        if not (depth and value.is_a(*_BRACKETS)):
            return _scalar(value)
        # A subclass, such as a named tuple, may keep names that are not seen here.
        require(value.type.name in _BRACKETS and value.type.name in value.type.layouts, "a plain container")
        require((containers.length(value) or 0) <= MAX_ITEMS, "a small container")
        at = value.heap.object_at
        if value.is_a("dict"):
            pairs = [(_scalar(at(key)), at(item)) for key, item in containers.entries(value, 4 * MAX_ITEMS)]
            require(len(pairs) == containers.length(value), "a whole dict")
            parts = [f"{key}: {self._under(key, item, depth)}" for key, item in pairs]
        else:
            parts = []
            for item in containers.items(value, MAX_ITEMS):  # As in ("password", ...) and ["--token", ...].
                parts.append(self._under(parts[-1] if parts else "", at(item), depth))
        opening, closing = _BRACKETS[value.type.name]
        return f"{opening}{', '.join(parts)}{',' if len(parts) == 1 and closing == ')' else ''}{closing}"

    def _under(self, name: str, item: Object, depth: int) -> str:
        if name.endswith(("'", '"')) and suggests_secret(name):
            self.withhold(item)
            return REMOVED
        return self._written(item, depth - 1)


def _scalar(value: Object) -> str:
    copy = scalars.scalar(value, MAX_TEXT)
    if isinstance(copy, bytes):
        require(copy.isascii() and copy.decode().isprintable(), "text, not raw memory")
    return repr(copy)
