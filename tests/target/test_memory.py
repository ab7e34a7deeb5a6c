import pytest

from crashguard.target.memory import ProcessMemory, UnreadableError


@pytest.mark.parametrize(("word", "words"), [(4, (1, 2, 3)), (8, (2 << 32 | 1,))])
def test_words_have_the_targets_size(tmp_path, word, words):
    (tmp_path / "memory").write_bytes(b"\1\0\0\0\2\0\0\0\3\0\0\0\4")
    with open(tmp_path / "memory", "rb") as file:
        memory = ProcessMemory(file.fileno(), word)
        assert memory.words_between(0, 64) == memory.words(0, len(words)) == words
        assert memory.integer(0) == words[0]
        with pytest.raises(UnreadableError):
            memory.words(0, len(words) + 1)
