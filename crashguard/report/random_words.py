"""Mask long words that look random, but not the ones that a maintainer needs."""

from __future__ import annotations

import re
from collections.abc import Container
from itertools import pairwise

from crashguard.report.secrets import REMOVED

SHORTEST = 16
SHORTEST_IN_ONE_CASE = 20  # Addresses and Rust's hashes have 16 digits.

# Each letter, then those that often follow it in the names of Python's library and of C's headers.
_FOLLOWERS = """
abcdfgiklmnprstuvwxy baceijlorsuy cacehiklmoprstu dabcdefilorstu eabcdefgilmnopqrstvwxy facefilorstu
gaehilnorsu haeiort iabcdefglmnoprstvxz jaeos kaeis lacdeilopstuy mabeimopsuv nacdefgiklnopstuv
oabcdfgiklmnoprstuvw paehiloprstuy qu racdefgiklmnoprstuvy saceghiklmnoprstuwy tabcdefhilmnoprstuwy
uabcdefgilmnprst vaeio waceinors xceipt ynpst ze
"""
_USUAL_PAIRS = frozenset(row[0] + letter for row in _FOLLOWERS.split() for letter in row[1:])

WORD = re.compile(rf"[A-Za-z0-9]{{{SHORTEST},}}")
_RUN = re.compile(rf"[\w+/.~$@-]{{{SHORTEST},}}=*", re.ASCII)
_BASE64 = re.compile(rf"[\w+/-]{{{SHORTEST_IN_ONE_CASE},}}=*", re.ASCII)
_UUID = re.compile(r"(?<!GPU-)(?<!MIG-)\b[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}\b", re.IGNORECASE)
_HUMP = re.compile(r"(?=[A-Z](?:[aeiouy][a-z]|[a-z][aeiouy]))")  # A word in camel case.
_HEX = re.compile(r"(?:0x)?[\da-f]+|[\dA-F]+")
# A mangled symbol, a file of code or a folder of it, and a version with its commit.
_TECHNICAL = re.compile(
    r"^(?:_{1,2}Z\w|_R[A-Z]|__pyx_)|^\d+\.\d[\w.]*\+"
    r"|^(?!//).*\.(?:so[\d.]*|dylib|dll|pyd|debug|whl|py[cx]?|rs|go|cu|[ch](?:c|pp|xx)?)\.?$"
    r"|^(?!//).*/(?:lib\d*|bin|envs|\.?venv|virtualenvs|site-packages|nix/store)(?:/|$)"
)
_ANNOUNCED = re.compile(r"(?i)(?:build[ _-]?id|commit|revision|symbol)[\s:='\"`(]{0,4}$")


def mask_random(text: str, needed: Container[str] = ()) -> str:
    """`needed` has the words of the report's own paths, symbols and build ids."""

    def masked(run: re.Match[str]) -> str:
        if _TECHNICAL.search(run[0][:500]) or _ANNOUNCED.search(text[max(run.start() - 16, 0) : run.start()]):
            return run[0]
        if text.startswith(("::", "("), run.end()) or text.endswith("::", 0, run.start()):
            return run[0]  # A part of a function's name.
        rest = _BASE64.sub(lambda word: REMOVED if is_base64(word[0]) else word[0], run[0])
        rest = _UUID.sub(REMOVED, rest)
        return WORD.sub(
            lambda word: word[0] if word[0] in needed or not _is_random(word[0]) else REMOVED, rest
        )

    def is_base64(word: str) -> bool:
        """Its signs may break it into pieces that are each too short to tell."""
        upper, lower = sum(map(str.isupper, word)), sum(map(str.islower, word))
        is_mixed = 6 * min(upper, lower) >= len(word) >= 5 * sum(map(word.count, "_-/"))
        return is_mixed and _oddness(word) >= 0.45 and not any(each in needed for each in WORD.findall(word))

    return _RUN.sub(masked, text)


def _is_random(word: str) -> bool:
    has_one_case = word in (word.lower(), word.upper())
    if word.isdigit() or (has_one_case and len(word) < SHORTEST_IN_ONE_CASE):
        return False
    return bool(_HEX.fullmatch(word)) or _oddness(word) >= 0.4


def _oddness(word: str) -> float:
    """The share of neighbours that names seldom have: about 0.1 in a name, and 0.7 in a key."""
    odd = counted = 0
    for first, second in pairwise(_HUMP.sub("_", word)):
        if (first + second).isalnum() and not (first + second).isdigit():
            counted += 1
            odd += (first.islower() and second.isupper()) or (first + second).lower() not in _USUAL_PAIRS
    return odd / max(counted, 1)
