"""The part of GLIBC_TUNABLES that sizes the loader's reserve of static thread-local storage."""

from __future__ import annotations

_NAME = "glibc.rtld.optional_static_tls="
_DEFAULT_BYTES = 512


def static_tls_reserve(tunables: str) -> int:
    values = [each.removeprefix(_NAME) for each in tunables.split(":") if each.startswith(_NAME)]
    try:
        return int(values[-1], 0)
    except (IndexError, ValueError):
        return _DEFAULT_BYTES


def with_static_tls_reserve(tunables: str, size: int) -> str:
    others = [each for each in tunables.split(":") if each and not each.startswith(_NAME)]
    return ":".join([*others, f"{_NAME}{size}"])
