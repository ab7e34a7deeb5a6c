"""Write crashguard/sources/outside/layouts.json from the headers of the given Pythons: `make layouts`."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TABLE = ROOT / "crashguard/sources/outside/layouts.json"
ASK = "import sys, sysconfig; print(sysconfig.get_path('include'), sys.version_info[1])"
NARROW_TYPES = "LONG|VOID_P|SIZE_T|UINTPTR_T|PTHREAD_T"


def rows_of(headers: str, bits: int = 64, defines: str = "") -> dict[str, int]:
    """Those for 32 bits come from ARM's compiler and the same headers."""
    compiler, emulator = ["cc"], []
    with tempfile.TemporaryDirectory() as folder:
        if bits == 32:
            compiler, emulator = ["arm-linux-gnueabihf-gcc", "-static"], ["qemu-arm"]
            config = Path(headers := shutil.copytree(headers, f"{folder}/include"), "pyconfig.h")
            text = re.sub(rf"(#define (SIZE|ALIGN)OF_({NARROW_TYPES})) 8", r"\1 4", config.read_text())
            config.write_text(re.sub(r"#define (HAVE_GCC_\w+|HAVE___UINT128_T|_Py_HACL_\w+) .*", "", text))
        flags = ["-w", "-O1", "-DNDEBUG", *defines.split(), f"-I{ROOT}/csrc", f"-I{headers}"]
        subprocess.run([*compiler, *flags, ROOT / "ports/layouts.c", "-o", f"{folder}/rows"], check=True)
        rows = subprocess.check_output([*emulator, f"{folder}/rows"], text=True).splitlines()
    return {name: int(value) for name, value in map(str.split, rows)}


def builds_of(python: str) -> dict[str, dict[str, int]]:
    """From a Python with a GIL, whose headers describe the free-threaded build too."""
    headers, minor = subprocess.check_output([python, "-c", ASK], text=True).split()
    kinds = {"": "", "t": "-DPy_GIL_DISABLED=1"} if int(minor) >= 13 else {"": ""}
    return {
        f"3.{minor}{kind}-{bits}": rows_of(headers, bits, defines)
        for kind, defines in kinds.items()
        for bits in (64, 32)
    }


def main(pythons: list[str]) -> None:
    builds = {name: rows for python in pythons for name, rows in builds_of(python).items()}
    names = sorted({name for rows in builds.values() for name in rows})
    table = {"builds": list(builds)} | {name: [rows.get(name) for rows in builds.values()] for name in names}
    lines = (f"{json.dumps(name)}: {json.dumps(values)}" for name, values in table.items())
    TABLE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(sys.argv[1:])
