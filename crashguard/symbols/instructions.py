"""An instruction as text, where Capstone is installed."""

from __future__ import annotations

LONGEST = 16


def disassembled(code: bytes, address: int, architecture: str | None, is_thumb: bool = False) -> str | None:
    """`architecture` is as `uname` has it."""
    try:
        import capstone  # type: ignore[import-untyped, import-not-found, unused-ignore]
    except ImportError:
        return None
    arm = capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB if is_thumb else capstone.CS_MODE_ARM
    kinds = {"x86_64": (capstone.CS_ARCH_X86, capstone.CS_MODE_64), "aarch64": (capstone.CS_ARCH_ARM64, 0)}
    if not (kind := arm if (architecture or "").startswith("armv") else kinds.get(architecture or "")):
        return None
    for _, _, mnemonic, operands in capstone.Cs(*kind).disasm_lite(code, address, 1):
        return f"{mnemonic} {operands}".strip()
    return None
