"""Libraries and objects that are used across threads."""

import importlib.util
import sys
import sysconfig

import pytest

ARRIVED = "while not careless.count_visitors(0): time.sleep(0.01)\ntime.sleep(0.05)"


def test_two_threads_in_one_library(careless):
    found = careless(f"""
def refresh():
    careless.work_on(None)
threading.Thread(target=refresh, name="nightly").start()
{ARRIVED}
careless.read_null(0)
""")

    assert found.ids == ["concurrent-use", "null-dereference"]
    assert found.confidence == "medium"
    assert (
        "(MainThread) crashed inside read_null in careless.so, called from <module> (app.py:16)" in found.text
    )
    assert "(nightly) was inside work_on in careless.so, called from refresh (app.py:12)" in found.text
    assert found.owner.startswith("Your own code uses it across threads")


def test_an_object_is_closed_under_a_thread(careless):
    found = careless(f"""
def serve(handle):
    careless.work_on(handle)
node = careless.open_node(4000)
threading.Thread(target=serve, args=[node]).start()
{ARRIVED}
careless.close_node(node)
time.sleep(9)
""")

    assert (found.id, found.confidence) == ("concurrent-use", "high")
    assert "One thread closed the PyCapsule `node`" in found.text
    assert "(MainThread) called `close_node` at app.py:17" in found.text
    assert "use-after-free" not in found.ids


def test_a_thread_that_sleeps_in_the_library_is_no_evidence(careless):
    found = careless(f"def idle(): careless.park(0)\nstart(idle)\n{ARRIVED}\ncareless.read_null(0)")

    assert found.ids == ["null-dereference"]


def test_a_library_that_is_made_for_threads_is_not_suspected(diagnose):
    found = diagnose("""
        import numpy
        table = numpy.ones(1 << 22)
        def crunch():
            while True: numpy.sin(table)
        start(crunch); time.sleep(0.1)
        numpy.lib.stride_tricks.as_strided(table, (2,), (1 << 44,)).sum()
    """)

    assert found.ids == ["invalid-address"]


COLLECT_ELSEWHERE = """
    import gc; gc.disable()
    cycle = [{}]; cycle.append(cycle); del cycle
    loader = threading.Thread(target=gc.collect, name="loader"); loader.start(); loader.join()
"""


@pytest.mark.not_for(sysconfig.get_config_var("Py_GIL_DISABLED"), reason="its owner frees it")
def test_any_library_that_says_so_was_on_the_wrong_thread(careless):
    found = careless(COLLECT_ELSEWHERE.format("careless.Widget()"))

    assert (found.id, found.confidence) == ("wrong-thread", "high")
    assert "An object of careless.so" in found.text
    assert "(loader)" in found.text


@pytest.mark.not_for(sys.version_info >= (3, 13), reason="tkinter may leak the interpreter instead")
def test_tk_collected_on_a_thread(diagnose):
    pytest.importorskip("tkinter")
    found = diagnose(COLLECT_ELSEWHERE.format("__import__('tkinter').Tcl()"), "exec 2>/dev/null")

    assert (found.id, found.confidence) == ("wrong-thread", "high")
    assert "A Tk object was freed by the garbage collector" in found.text
    assert "(MainThread) was inside <module> (app.py:11)" in found.text


@pytest.mark.parametrize(
    ("call", "is_wrong"), [("label.setText('x')", True), ("report('x')", True), ("label.describe()", False)]
)
def test_a_worker_that_calls_a_widget(diagnose, call, is_wrong):
    if not importlib.util.find_spec("PySide6"):
        pytest.skip("it needs PySide6")
    found = diagnose(f"""
        from PySide6 import QtCore, QtWidgets
        class Label(QtWidgets.QLabel):
            def describe(self): return "sound"
        def update():
            {call}
            done.set(); time.sleep(9)
        application = QtWidgets.QApplication(["", "-platform", "offscreen"])
        label, done = Label(), threading.Event()
        report = label.setText; start(update); done.wait()
        address = __import__("shiboken6").getCppPointer(label)[0]
        c_size_t.from_address(address + ctypes.sizeof(c_size_t)).value = 8  # Its d_ptr.
        label.show()
    """)

    assert ("wrong-thread" in found.ids) == is_wrong
    assert ("`setText` on a Label, at app.py:13" in found.text) == is_wrong
