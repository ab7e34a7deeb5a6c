"""`attach` on each port that has a kernel to trace with."""

import re

import harness
import pytest
from fixtures.outside import python_lines, thread_named

from ports import built

STUCK = """
import select, threading, time
first, second, met = threading.Lock(), threading.Lock(), threading.Barrier(3)
def take(one, other):
    with one:
        met.wait()
        with other:
            pass
def spin():
    while met: pass
def wait():
    select.epoll().poll()
threading.Thread(target=take, args=(first, second), name="forward").start()
threading.Thread(target=take, args=(second, first), name="backward").start()
threading.Thread(target=wait, name="wait").start()
met.wait()
time.sleep(1)
threading.Thread(target=spin, name="spin").start()
print("ready", flush=True)
sorted([1], key=lambda _: time.sleep(600))
"""


@pytest.mark.not_for(not built.with_kernel(), reason="ports/ports.mk names the ports")
@pytest.mark.parametrize("port", built.with_kernel(), ids=lambda port: port.name)
def test_attach(port, start, tmp_path):
    program = start(STUCK, command=[port.python, "app.py"])
    assert program.line() == "ready"

    report = port.report_by(tmp_path, "attach", program.pid)

    names = ("MainThread", "forward", "wait", "spin")
    assert [python_lines(thread_named(report, name)["frames"])[0][0] for name in names] == [
        "<lambda>",
        "take",
        "wait",
        "spin",
    ]
    frames = thread_named(report, "MainThread")["frames"]
    kinds = "".join(each["function"] if each["kind"] == "python" else "." for each in frames)
    assert re.fullmatch(r"\.+<lambda>\.{3,}<module>\.+", kinds)
    assert harness.in_order(thread_named(report, "wait")["frames"], "epoll", "wait")
    assert (report["findings"][0]["id"], program.poll()) == ("deadlock", None)
