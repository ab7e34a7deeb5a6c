"""What every built wheel must pass. It needs no compiler, and cibuildwheel runs it on each platform."""

import re
import signal
from pathlib import Path

import harness
import pytest
from elftools.elf.elffile import ELFFile

import crashguard
from ports import built

C_LIBRARY = re.compile(r"(libc|libdl|libpthread|librt)\.(so|musl-)|ld-linux")
FOLDERS = {"installed": Path(crashguard.__file__).parent} | {
    port.name: port.folder / "site" / "crashguard" for port in built.tested()
}


@pytest.mark.parametrize("name", FOLDERS)
def test_the_extension_exports_only_its_init_functions_and_the_jvms_hooks(name):
    modules = list(FOLDERS[name].glob("_crashguard_native.*.so"))
    assert modules
    for module in modules:
        with open(module, "rb") as file:
            symbols = ELFFile(file).get_section_by_name(".dynsym").iter_symbols()
            exported = [
                s.name
                for s in symbols
                if s["st_shndx"] != "SHN_UNDEF" and s["st_info"]["bind"] != "STB_LOCAL"
            ]
        assert set(exported) == {
            *("PyInit__crashguard_native", "PyInit__crashguard_bindings"),
            *("JVM_begin_signal_setting", "JVM_end_signal_setting", "JVM_get_signal_action"),
        }


@pytest.mark.parametrize("name", FOLDERS)
def test_nothing_is_needed_beyond_the_c_library(name):
    libraries = list(FOLDERS[name].glob("*.so"))
    assert len(libraries) > 1
    for library in libraries:
        with open(library, "rb") as file:
            needed = [
                tag.needed for tag in ELFFile(file).get_section_by_name(".dynamic").iter_tags("DT_NEEDED")
            ]
        assert [name for name in needed if not C_LIBRARY.match(name)] == [], library


@pytest.mark.parametrize(
    ("call", "ending"),
    [("ctypes.string_at(8)", signal.SIGSEGV), ("ctypes.CDLL(None).abort()", signal.SIGABRT)],
)
def test_a_crash_in_the_c_library_is_followed_to_its_python_line(python, call, ending):
    outcome = python(f"""
        import ctypes, crashguard
        crashguard.install()

        def work():
            {call}

        work()
    """)

    assert outcome.returncode == -ending
    frames = harness.crashed_thread(outcome.report)["frames"]
    assert frames[0]["kind"] == frames[-1]["kind"] == "native"
    assert [frame["line"] for frame in frames if frame["function"] == "work"] == [6]
