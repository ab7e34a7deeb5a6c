import random
import sys
import zlib

import pytest

from crashguard.binaries.compressed import Unpacked
from crashguard.binaries.deadline import Deadline
from crashguard.binaries.source import CorruptError, FileSource

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


@pytest.mark.parametrize("codec", ["zlib", "zstd"])
def test_unpacking_in_pieces_gives_the_same_bytes(tmp_path, codec):
    chooser = random.Random(2)
    pieces = [chooser.randbytes(100_000) + bytes(600_000) for _ in range(3)]
    content = b"".join(pieces)
    packed = tmp_path / "packed"
    packed.write_bytes(zlib.compress(content) if codec == "zlib" else b"".join(map(zstd.compress, pieces)))
    section = Unpacked(FileSource(str(packed)), codec, len(content) + 1, Deadline())
    for offset in sorted(chooser.sample(range(len(content)), 20)):
        assert section.read(offset, 1) == content[offset : offset + 1]
    assert section.read(0, len(content)) == content
    with pytest.raises(CorruptError):
        section.read(len(content), 1)
