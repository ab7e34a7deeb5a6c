"""Write samples/PORT.raw anew, after `make smoke-arm`: PYTHONPATH=tests python tests/ports/make_samples.py"""

import struct
import tempfile
from pathlib import Path

import harness

from ports import built

SCRIPT = """\
import ctypes, crashguard
crashguard.install()

def give_up():
    ctypes.CDLL(None).abort()

give_up()
"""
HEADER = struct.Struct("<HHI")
OF_THIS_MACHINE = (b"host", b"kernel", b"stat", b"status", b"limits", b"cgroup", b"variables", b"cmdline")


def as_on_a_board(record, paths):
    """The record with other paths, and without what it says about the machine that ran the emulator."""
    kept, at = record[:8], 8
    while at < len(record):
        tag, count, size = HEADER.unpack_from(record, at)
        start = at + HEADER.size + 8 * count
        words, content, at = record[at + HEADER.size : start], record[start : start + size], start + size
        for path, replacement in paths.items():
            content = content.replace(bytes(path), replacement)
        if content.partition(b"\0")[0] not in OF_THIS_MACHINE:
            kept += HEADER.pack(tag, count, len(content)) + words + content
    return kept


for port in map(built.Port, ("aarch64", "armv7")):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "app.py").write_text(SCRIPT)
        user = {"HOME": "/home/pi", "USER": "pi", "LOGNAME": None}
        [record] = harness.run([port.python, "app.py"], folder, port.environment | user).folder.glob("*.raw")
        paths = {
            port.folder / "root": b"",
            port.folder: b"/opt",
            built.FOLDER: b"/opt",
            Path(folder): b"/srv",
        }
        sample = Path(__file__).parent / "samples" / f"{port.name}.raw"
        sample.write_bytes(as_on_a_board(record.read_bytes(), paths))
