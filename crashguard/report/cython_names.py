"""From the name of a C function that Cython generated to the name that its author wrote.

The prefixes are those of Cython's Compiler/Naming.py. Each scope is its length, its name and an underscore.
"""

from __future__ import annotations

import re

# f: cdef. pf and pw: the body of a def and its wrapper, each with a counter before the last name.
_KINDS = r"f|pf|pw|gb|lambda_funcdef|[gs]etprop|(?:tp|mp|sq|nb)_[a-z_]+?"
_FUNCTION = rf"(?:__pyx_fuse_\d+(?:_\d+)*)?__pyx_({_KINDS})_(\d.*)"
_SLOTS = {"tp_new": "__new__", "tp_dealloc": "__dealloc__", "getprop": "__get__", "setprop": "__set__"}
_CYTHONS_OWN = "15View_dot_MemoryView"


def function_name(symbol: str, module: str) -> str | None:
    """None for a helper. `module` is the last part of the module's name."""
    if symbol.startswith("__pyx_pymod_exec_"):
        return "<module>"
    match = re.match(_FUNCTION, symbol)
    if not match or match[2].startswith(_CYTHONS_OWN) or "__pyx_scope_struct" in symbol:
        return None
    kind, rest = match.groups()
    _, is_there, after = rest.partition(f"{len(module)}{module}_")
    # A package often has the name of its module.
    rest = after.removeprefix(f"{len(module)}{module}_") if is_there else _scope(rest)[1]
    names = []
    while (split := _scope(rest))[0] and _is_scope(kind, *split):
        names.append(split[0])
        rest = split[1]
    last = re.sub(r"^\d*(?:__pyx_fuse_\d+(?:_\d+)*)?", "", rest)
    if kind != "gb" or not names:  # A generator's body is inside its function, and has only a number.
        names.append("<generator>" if kind == "gb" else re.sub(r"^lambda\d*$", "<lambda>", last))
    if kind in _SLOTS or kind[2:3] == "_":
        names.append(_SLOTS.get(kind, f"<{kind}>"))
    return ".".join(names)


def _scope(text: str) -> tuple[str, str]:
    digits = re.match(r"\d{1,3}(?!\d)", text)
    end = digits.end() + int(digits[0]) if digits else 0
    return (text[digits.end() : end], text[end + 1 :]) if digits and text[end:][:1] == "_" else ("", text)


def _is_scope(kind: str, name: str, rest: str) -> bool:
    """`4read_all` may also be the counter 4 and `read_all`. A wrapper's name always has a counter."""
    if kind not in ("pf", "pw") or re.match(r"\d+[A-Za-z_]", rest):
        return bool(rest)
    return kind == "pf" and (name.lstrip("_")[:1].isupper() or bool(re.fullmatch(r"__\w+__|genexpr", rest)))


def variable_name(name: str) -> str | None:
    """None for one of Cython's own."""
    if name.startswith(("__pyx_v_", "__pyx_arg_")):
        return name.split("_", 4)[4]
    return None if name.startswith(("__pyx_", "__Pyx_")) else name


def type_name(name: str) -> str:
    def own(match: re.Match[str]) -> str:
        rest = match[1]
        while (split := _scope(rest))[0]:
            rest = split[1]
        return rest

    return re.sub(r"__pyx_(?:t|obj)_(\w+)", own, name).replace("__Pyx_memviewslice", "memoryview")
