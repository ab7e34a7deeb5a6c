"""What a file says of how it was built."""

from __future__ import annotations

import json

from crashguard.report.types import Package
from crashguard.symbols.cursor import Cursor
from crashguard.symbols.elf import ElfFile

MAX_COMPILERS = 8
MAX_TEXT = 160

_NT_FDO_PACKAGING_METADATA = 0xCAFE1A7E
# From "Addenda to the ABI for the Arm Architecture", section 3.3.
_TAG_FILE, _TAG_CPU_RAW_NAME, _TAG_CPU_NAME, _TAG_CPU_ARCH = 1, 4, 5, 6
_TAG_FP_ARCH, _TAG_SIMD_ARCH, _TAG_VFP_ARGS, _TAG_COMPATIBILITY = 10, 12, 28, 32
_ARCHITECTURES = {
    2: "v4T",
    3: "v5T",
    4: "v5TE",
    5: "v5TEJ",
    6: "v6",
    7: "v6KZ",
    8: "v6T2",
    9: "v6K",
    10: "v7",
    14: "v8",
}
_FLOATING_POINT = {
    1: "VFPv1",
    2: "VFPv2",
    3: "VFPv3",
    4: "VFPv3-D16",
    5: "VFPv4",
    6: "VFPv4-D16",
    7: "FP-ARMv8",
}
_CALLS = {0: "soft-float", 1: "hard-float"}


def compilers(elf: ElfFile) -> list[str]:
    texts = (
        text.decode(errors="replace").strip() for text in elf.start_of(".comment", 64 << 10).split(b"\0")
    )
    return list(dict.fromkeys(text[:MAX_TEXT] for text in texts if text))[:MAX_COMPILERS]


def arm_abi(elf: ElfFile) -> str | None:
    """For 32-bit ARM, such as "ARMv7, VFPv3-D16, NEON, hard-float"."""
    tags = _arm_attributes(elf.start_of(".ARM.attributes"))
    if not tags:
        return None
    architecture = _ARCHITECTURES.get(tags.get(_TAG_CPU_ARCH, 0))
    parts = [
        architecture and f"ARM{architecture}",
        _FLOATING_POINT.get(tags.get(_TAG_FP_ARCH, 0)),
        "NEON" if tags.get(_TAG_SIMD_ARCH) else None,
        _CALLS.get(tags.get(_TAG_VFP_ARGS, 0)),
    ]
    return ", ".join(part for part in parts if part)


def _arm_attributes(content: bytes) -> dict[int, int]:
    """The numeric attributes that hold for the whole file. ARM's own come first in the section."""
    if not content.startswith(b"A"):
        return {}
    cursor = Cursor(content, 5)
    if cursor.string() != "aeabi" or cursor.byte() != _TAG_FILE:
        return {}
    cursor = Cursor(cursor.take(cursor.unsigned(4) - 5))
    tags = {}
    while not cursor.at_end():
        tag = cursor.uleb()
        is_text = tag in (_TAG_CPU_RAW_NAME, _TAG_CPU_NAME) or (tag > _TAG_COMPATIBILITY and tag % 2)
        if not is_text:
            tags[tag] = cursor.uleb()
        if is_text or tag == _TAG_COMPATIBILITY:
            cursor.string()
    return tags


def noted_package(elf: ElfFile) -> Package | None:
    """The package that the file names in .note.package, as those of Fedora and its relatives do."""
    try:
        fields = json.loads((elf.note(b"FDO", _NT_FDO_PACKAGING_METADATA) or b"").rstrip(b"\0"))
        name, version, kind = (fields[key][:MAX_TEXT] for key in ("name", "version", "type"))
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
    if not all(isinstance(text, str) for text in (name, version, kind)):
        return None
    return {"name": name, "version": version, "installer": "dpkg" if kind == "deb" else kind}
