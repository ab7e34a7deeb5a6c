import subprocess

import harness
import pytest
from elftools.elf.elffile import ELFFile

from ports import arm_oracle, built

PORTS = [port for port in built.tested() if port.name == "armv7"]
STYLES = ("-marm -O2", "-marm -O0", "-mthumb -Os", "-mthumb -O2 -mtune=cortex-a15")

pytestmark = [
    pytest.mark.not_for(not PORTS, reason="ports/ports.mk names the ports"),
    pytest.mark.parametrize("port", PORTS, ids=lambda port: port.name),
]


def assert_agrees_with_compiler(port, library, debug_file, folder, only_calls=False):
    driver = arm_oracle.build_driver(port.folder / "cc", folder)
    for is_exact in (False,) if only_calls else (False, True):
        verdicts = arm_oracle.compare(driver, library, debug_file, is_exact, limit=10_000)
        counts = {verdict: len(verdicts[verdict]) for verdict in ("right", "wrong", "unknown")}
        print("any instruction" if is_exact else "return addresses", counts)
        assert counts["right"] >= 0.99 * sum(counts.values()) > 200
        assert counts["wrong"] <= 0.002 * sum(counts.values()), list(map(hex, verdicts["wrong"]))


def test_frames_of_the_c_library_are_read_from_its_code(port, tmp_path):
    library = port.folder / "root/usr/lib/arm-linux-gnueabihf/libc.so.6"
    with open(library, "rb") as file:
        [note] = ELFFile(file).get_section_by_name(".note.gnu.build-id").iter_notes()
    debug_file = port.folder / f"root/usr/lib/debug/.build-id/{note['n_desc'][:2]}/{note['n_desc'][2:]}.debug"
    assert_agrees_with_compiler(port, library, debug_file, tmp_path)


@pytest.mark.parametrize("style", STYLES)
def test_frames_are_read_from_each_style_of_code(port, style, tmp_path):
    source, library = harness.ROOT / "csrc", tmp_path / "library.so"
    files = [
        *source.glob("arch/arm*.c"),
        *source.glob("unwind/*.c"),
        *source.glob("support/*.c"),
        *source.glob("record/*.c"),
    ]
    flags = [*style.split(), "-g", "-shared", "-fPIC", "-D_GNU_SOURCE", f"-I{source}"]
    subprocess.run([port.folder / "cc", *flags, "-o", library, *files], check=True)
    # With this tuning, GCC 12's own table is wrong inside epilogues.
    assert_agrees_with_compiler(port, library, library, tmp_path, only_calls="a15" in style)
