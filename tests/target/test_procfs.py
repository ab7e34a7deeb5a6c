import os
import random
import sys
from pathlib import Path

from crashguard.target.procfs import PF_EXITING, LiveProcess, parse_stat


def test_this_process():
    process = LiveProcess(os.getpid())
    stat = process.stat()
    assert stat.parent == os.getppid() and stat.start_ticks and not stat.flags & PF_EXITING
    assert stat.environment_end - stat.environment_start == len(Path("/proc/self/environ").read_bytes())
    assert process.command()[1:] == sys.orig_argv[1:]


def test_no_name_and_no_cut_misleads_the_stat_parser():
    text, chance = Path("/proc/self/stat").read_text(), random.Random(1)
    whole, rest = parse_stat(text), text.rpartition(")")[2]
    for _ in range(200):
        name = "".join(chance.choices(") (1\nR", k=15))
        assert parse_stat(f"7 ({name}){rest}") == whole
    for size in range(len(text)):
        assert (parse_stat(text[:size]) or whole)[:2] == whole[:2]
