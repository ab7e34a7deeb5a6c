"""What a file says of how it was built."""

from __future__ import annotations

import json
from itertools import islice
from typing import Any

from crashguard.binaries.elf import ElfFile
from crashguard.binaries.source import CorruptError
from crashguard.report.types import Package

MAX_COMPILERS = 8
MAX_TEXT = 160
MAX_ATTRIBUTES = 256

_NT_FDO_PACKAGING_METADATA = 0xCAFE1A7E
# From "Addenda to the ABI for the Arm Architecture", section 3.3.
_ARCHITECTURES = {  # Tag_CPU_arch.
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
_FLOATING_POINT = {  # Tag_FP_arch.
    1: "VFPv1",
    2: "VFPv2",
    3: "VFPv3",
    4: "VFPv3-D16",
    5: "VFPv4",
    6: "VFPv4-D16",
    7: "FP-ARMv8",
}
_CALLS = {0: "soft-float", 1: "hard-float"}  # Tag_ABI_VFP_args.


def compilers(elf: ElfFile) -> list[str]:
    texts = (
        text.decode(errors="replace").strip() for text in elf.start_of(".comment", 64 << 10).split(b"\0")
    )
    return list(dict.fromkeys(text[:MAX_TEXT] for text in texts if text))[:MAX_COMPILERS]


def arm_abi(path: str, elf: ElfFile) -> str | None:
    """For 32-bit ARM, such as "ARMv7, VFPv3-D16, NEON, hard-float"."""
    tags = _arm_attributes(path) if elf.start_of(".ARM.attributes") else None
    if not tags:
        return None
    architecture = _ARCHITECTURES.get(tags.get("TAG_CPU_ARCH", 0))
    parts = [
        architecture and f"ARM{architecture}",
        _FLOATING_POINT.get(tags.get("TAG_FP_ARCH", 0)),
        "NEON" if tags.get("TAG_ADVANCED_SIMD_ARCH") else None,
        _CALLS.get(tags.get("TAG_ABI_VFP_ARGS", 0)),
    ]
    return ", ".join(part for part in parts if part)


def _arm_attributes(path: str) -> dict[str, Any]:
    """The Tag_File attributes of the "aeabi" subsection, which comes first."""
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import ARMAttributesSection

    try:
        with open(path, "rb") as file:
            section = ELFFile(file).get_section_by_name(".ARM.attributes")
            if not isinstance(section, ARMAttributesSection):
                return {}
            scope = next(next(section.iter_subsections()).iter_subsubsections())
            return {each.tag: each.value for each in islice(scope.iter_attributes(), MAX_ATTRIBUTES)}
    except Exception as error:  # pyelftools raises many kinds on a damaged file.
        raise CorruptError("its .ARM.attributes cannot be read") from error


def noted_package(elf: ElfFile) -> Package | None:
    """The package that the file names in .note.package, as those of Fedora and its relatives do."""
    if not (note := elf.note(b"FDO", _NT_FDO_PACKAGING_METADATA)):
        return None
    try:
        fields = json.loads(note.rstrip(b"\0"))
        name, version, kind = (fields[key][:MAX_TEXT] for key in ("name", "version", "type"))
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
    if not all(isinstance(text, str) for text in (name, version, kind)):
        return None
    return {"name": name, "version": version, "installer": "dpkg" if kind == "deb" else kind}
