"""Build the C half where it is supported. Elsewhere the package installs without it."""

import os
import platform
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py

SOURCE = Path("csrc")
MODULE = "crashguard._crashguard_native"
PRELOAD_PREFIX = "libcrashguard_"
START_UP_FILE = "crashguard.pth"
ARCHITECTURES = {"x86_64-linux": "x86_64", "aarch64-linux": "aarch64", "arm-linux": "arm"}

COMPILE_FLAGS = [
    *("-std=gnu11", "-O2", "-D_GNU_SOURCE", "-DNDEBUG", "-D_CFFI_NO_LIMITED_API", "-fvisibility=hidden"),
    *("-ffunction-sections", "-fdata-sections", "-fasynchronous-unwind-tables"),
    "-U_FORTIFY_SOURCE",  # Its checks abort, which a crash handler must not.
]
# Lazy binding would enter the loader from the handler, and hooks outlive the module.
LINK_FLAGS = ["-pthread", "-Wl,-z,now", "-Wl,-z,nodelete", "-Wl,--gc-sections", "-static-libgcc"]
EXPORTS = f"-Wl,--version-script={SOURCE / 'exports.map'}"


def architecture() -> str | None:
    """The file in csrc/arch for the Python that is built for, if the C half supports it."""
    triplet = sysconfig.get_config_var("MULTIARCH") or sysconfig.get_config_var("SOABI") or ""
    oldest = (3, 14) if sysconfig.get_config_var("Py_GIL_DISABLED") else (3, 10)
    if platform.python_implementation() != "CPython" or not oldest <= sys.version_info[:2] <= (3, 15):
        return None
    if triplet.endswith(("x32", "eabi")) or "android" in triplet:
        return None
    name = next((name for part, name in ARCHITECTURES.items() if part in triplet), None)
    return name if name and (SOURCE / "arch" / f"{name}.c").exists() else None


def extension(name: str, sources: list[Path]) -> Extension:
    guard = [("CG_CACHED_ROWS", "8192")] if name.endswith("_guard") else []  # It unwinds all the time.
    return Extension(
        name,
        sorted(map(str, sources)),
        # On 32 bits, calls would otherwise fail on large inode numbers, and after January 2038.
        define_macros=[("_FILE_OFFSET_BITS", "64"), ("_TIME_BITS", "64")] if name == MODULE else guard,
        include_dirs=[str(SOURCE)],
        depends=sorted(map(str, SOURCE.rglob("*.h"))),
        extra_compile_args=COMPILE_FLAGS,
        extra_link_args=[*LINK_FLAGS, EXPORTS] if name == MODULE else LINK_FLAGS,
        libraries=["dl"],
    )


def extensions() -> list[Extension]:
    if (name := architecture()) is None:
        return []
    portable = [path for path in SOURCE.rglob("*.c") if path.parts[1] not in ("arch", "preload")]
    cpu = [*SOURCE.glob(f"arch/{name}.c"), *SOURCE.glob(f"arch/{name}_*.c")]
    built = [extension(MODULE, [*portable, *cpu])]
    # The guarded heap takes stacks while the program runs, so it needs an unwinder of its own.
    unwinder = [*SOURCE.glob("unwind/*.c"), *cpu, SOURCE / "support/safe_read.c", SOURCE / "support/text.c"]
    fitting = [SOURCE / "preload/shim/environment.c", SOURCE / "preload/shim/fitness.c"]
    for path in sorted((SOURCE / "preload").iterdir()):
        if sources := [path] if path.suffix == ".c" else list(path.glob("*.c")):
            sources += {"guard": unwinder, "launcher": fitting}.get(path.stem, [])
            built.append(extension(f"crashguard.{PRELOAD_PREFIX}{path.stem}", sources))
    return built


class BuildNative(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        # Plain libraries, for any Python. The other two are modules as well, and built for one.
        if PRELOAD_PREFIX in fullname and not fullname.endswith(("_guard", "_launcher")):
            return os.path.join(*fullname.split(".")) + ".so"
        return super().get_ext_filename(fullname)

    def build_extension(self, ext: Extension) -> None:
        if ext.name == MODULE:
            ext.sources = [*ext.sources, self.write_bindings()]
        super().build_extension(ext)

    def write_bindings(self) -> str:
        from cffi import FFI

        ffi = FFI()
        ffi.cdef((SOURCE / "crashguard.h").read_text().rpartition(".h>")[2])
        ffi.set_source(MODULE, '#include "crashguard.h"')
        path = Path(self.build_temp, "bindings.c")
        path.parent.mkdir(parents=True, exist_ok=True)
        ffi.emit_c_code(str(path))
        return str(path)


class BuildPython(build_py):
    def run(self) -> None:
        super().run()
        # An editable wheel takes nothing from the build folder.
        folder = self.get_finalized_command("install").install_lib if self.editable_mode else self.build_lib
        self.mkpath(folder)
        self.copy_file(START_UP_FILE, os.path.join(folder, START_UP_FILE))


setup(ext_modules=extensions(), cmdclass={"build_ext": BuildNative, "build_py": BuildPython})
