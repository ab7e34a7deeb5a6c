"""`fatal_line`: the message at the end of standard error, and never an older one."""

import random

import pytest

from crashguard.collect import sanitizer
from crashguard.collect.constants import Constant
from crashguard.collect.message import fatal_line
from crashguard.facts import Facts
from crashguard.report.blank import blank_native_frame, blank_report
from crashguard.target.process import Target

PANIC = "thread '<unnamed>' (71) panicked at src/lib.rs:5:9:\nindex out of bounds"
DUMP = '\n\nCurrent thread 0x00007f (most recent call first):\n  File "app.py", line 3 in main\n'
CASES = [
    ("free(): invalid pointer", ""),
    ("python: grid.c:28: reserve: Assertion `count > 0' failed.", ""),
    ("Assertion failed: count > 0 (grid.c: reserve: 28)", ""),
    ("terminate called after throwing an instance of 'Error'\n  what():  two\nlines", ""),
    ("pure virtual method called", "\nterminate called without an active exception"),
    ("Fatal Python error: drop_gil: GIL is not locked", f"\nPython runtime state: initialized{DUMP}"),
    ("OMP: Error #15: Initializing libiomp5.so\nOMP: Hint This means that multiple copies", ""),
    ("This application failed to start because no Qt", "\n\nAvailable platform plugins are: xcb.\n"),
    (
        "F0000 00:00:17.2 748 shape.cc:41] Check failed: d < 3",
        "\n*** Check failure stack trace: ***\n    @ 0x7f",
    ),
    ("2024-05-01 10:00:00.1: F tensorflow/core/shape.cc:45] no such device", ""),
    ("STOP the panels must be even", ""),
    (
        "At line 9 of file grid.f90\nFortran runtime error: End of file",
        "\n\nError termination. Backtrace:\n#0  0x7f in ???\n#1  0x7e in load_\n\tat grid.f90:9",
    ),
    (
        "Gtk:ERROR:a.c:3:f: assertion failed: (x > 0)",
        "\nBail out! Gtk:ERROR:a.c:3:f: assertion failed: (x > 0)",
    ),
    ("LLVM ERROR: out of memory\nAllocation failed", ""),
    ("memory allocation of 8 bytes failed", "\nnote: run with `RUST_BACKTRACE=1`"),
    (PANIC, "\nnote: run with `RUST_BACKTRACE=1`\nfatal runtime error: failed to initiate panic, error 5"),
    (
        PANIC,
        "\nnote: run with it\n\nthread '<unnamed>' panicked at core/src/panicking.rs:2:5:\n"
        "panic in a function that cannot unwind\nstack backtrace:\n   0: 0x7f - pick\n"
        "thread caused non-unwinding panic. aborting.",
    ),
]


@pytest.mark.parametrize(("message", "trailer"), CASES)
def test_message_is_taken_only_at_the_end(message, trailer):
    text = f"epoch 1\nfree(): invalid size\nepoch 2\n{message}{trailer}\n"

    assert fatal_line(text) == message
    assert fatal_line(f"{text}Fatal Python error: Aborted{DUMP}") == message
    assert fatal_line(text + "epoch 3\n" * 20) is None


@pytest.mark.parametrize(
    "text",
    [
        "",
        "ERROR: the upload failed\n",
        "free(): invalid pointer\nrestarting the worker\n",
        f"{PANIC}\nnote: run with it\nPanicException: index out of bounds\n",
        f"Fatal Python error: Segmentation fault{DUMP}",
        "crashguard: SIGABRT in free. Cause: The allocator said: free(): invalid pointer.\n",
    ],
)
def test_other_output_is_no_message(text):
    assert fatal_line(text) is None


def test_any_text_gives_its_own_lines_or_nothing():
    chance = random.Random(5)
    lines = [line for case in CASES for line in "".join(case).splitlines()] + ["x" * 5000, "\0", " " * 900]
    for _ in range(300):
        text = "\n".join(chance.choices(lines, k=chance.randrange(12)))
        assert all(line in text for line in (fatal_line(text) or "").splitlines())


def test_a_format_gives_what_it_prints_and_no_other_words():
    chance = random.Random(6)
    for _ in range(300):
        parts = chance.choices(
            ["bad mesh ", "(a+)*", " of ", "%s", "%5d", "%.2f", "%%"], k=chance.randrange(8)
        )
        text = f"mesh reader: {''.join(parts)}\n"
        values = tuple(chance.randrange(999) for part in parts if part[0] == "%" and part != "%%")
        constant = Constant(0, text, blank_native_frame())

        assert constant.gives(text % values)
        assert not constant.gives((text % values).replace("mesh reader", "uploading"))


def test_any_part_of_a_sanitizers_text_gives_its_own_verdict_or_none():
    lines = [
        "==7==ERROR: AddressSanitizer: heap-use-after-free on address 0x60 at pc 0x7f bp 0x1 sp 0x2",
        "READ of size 4 at 0x60 thread T0",
        "    #0 0x7f00 in __interceptor_memcpy",
        "",
        "0x60 is located 0 bytes inside of 8-byte region [0x60,0x68)",
        "freed by thread T0 here:",
        "    [32, 40) 'cells' (line 3) <== Memory access at offset 40 overflows this variable",
        "SUMMARY: AddressSanitizer: heap-use-after-free grid.c:3 in total",
        "grid.c:3:9: runtime error: division by zero",
    ]
    chance = random.Random(7)
    for _ in range(300):
        chosen = chance.choices(lines, k=chance.randrange(12))
        text = "\n".join(line[: chance.choice([None, None, chance.randrange(80)])] for line in chosen)
        facts = Facts(blank_report("crash"))

        sanitizer.examine(facts, Target(), text)

        assert facts.sanitizer.error in text
        assert facts.message in text
