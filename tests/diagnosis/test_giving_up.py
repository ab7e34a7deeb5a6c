"""Aborts and refused instructions, with the words that came with them."""

import importlib.util
import platform
import signal
from pathlib import Path

import harness
import pytest

GLIB = "ctypes.CDLL('libglib-2.0.so.0')"
TCL_PANIC = """
    tcl = ctypes.CDLL("libtcl8.6.so")
    tcl.Tcl_FindExecutable(None)
    shared = (ctypes.c_int * 16)(2)
    tcl.Tcl_SetStringObj(shared, b"", 0)
"""

on_x86 = pytest.mark.not_for(platform.machine() != "x86_64", reason="it rests on x86-64")


@pytest.mark.parametrize(
    ("call", "expected", "words"),
    [
        ("c.check(0)", "assertion-failed", "count > 0"),
        ("c.smash_protected()", "assertion-failed", "smash_protected in libfaults.so overran a buffer"),
        ("c.fatal_error()", "assertion-failed", "the table is in disorder"),
        ("c.complain()", "assertion-failed", "the mesh has 3 loose edges"),
        ("c.trap()", "illegal-instruction", "trap in libfaults.so reached a trap"),
        ("c.forbidden_call()", "forbidden-system-call", "forbidden_call in libfaults.so"),
        ("c.raise_signal(11)", "sent-by-process", "to itself"),
        ("os.kill(os.getpid(), 6)", "sent-by-process", "The call at app.py:"),
        ("os.system('kill -BUS $PPID; sleep 9')", "sent-by-process", "kill -BUS"),
        pytest.param("c.divide(1, 0)", "integer-division", "The divisor was 0", marks=on_x86),
        pytest.param("c.divide(-1 << 31, -1)", "integer-division", "The divisor was -1", marks=on_x86),
        pytest.param("c.trap_float(ctypes.c_double())", "floating-point-trap", "by zero", marks=on_x86),
    ],
)
def test_each_kind_gets_one_finding(diagnose, call, expected, words):
    found = diagnose(call)

    assert found.ids == [expected]
    assert words in found.text


@on_x86
@pytest.mark.not_for(" xop" in Path("/proc/cpuinfo").read_text(), reason="this CPU has XOP")
def test_instruction_of_another_cpu(diagnose):
    found = diagnose("c.run_xop()")

    assert (found.id, found.confidence) == ("illegal-instruction", "high")
    assert "needs the CPU feature xop, which this CPU lacks" in found.text


@pytest.mark.parametrize("library", ["throwing", "throwing_stripped"])
@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("cell(7)", "std::out_of_range: vector::_M_range_check"),
        ("throw_own()", "grid::Error: two lines"),
        ("throw_number()", "C++ int"),
        ("throw_on_thread()", "std::runtime_error: in a worker"),
        ("rethrow()", "std::runtime_error: kept for later"),
        ("drop_thread()", "no exception in flight"),
    ],
)
def test_exception(diagnose, library, call, words):
    found = diagnose(f"load('{library}').{call}")

    assert found.ids == ["uncaught-exception"]
    assert words in found.text
    assert f"lib{library}.so" in found.text


def test_exception_is_known_without_standard_error(diagnose):
    found = diagnose("load('throwing').throw_on_thread()", "exec 2>/dev/null")

    assert (found.message, found.confidence) == ("std::runtime_error: in a worker", "high")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("rethrow()", "std::runtime_error: kept for later"),
        ("throw_on_thread()", "std::runtime_error: in a worker"),
        ("abort_after_catching()", None),
    ],
)
def test_exception_of_llvms_runtime(diagnose, libraries, call, message):
    headers = sorted(Path("/usr/lib").glob("llvm-*/include/c++/v1"))
    assert headers, "it needs libc++-dev"
    flags = ("-nostdinc++", f"-isystem{headers[-1]}", "-nodefaultlibs", "-lc++", "-lc++abi", "-lc", "-lgcc_s")
    harness.compile_library(
        Path(__file__).with_name("throwing.cc"), libraries / "libllvm_throwing.so", *flags
    )

    found = diagnose(f"load('llvm_throwing').{call}", "exec 2>/dev/null")

    assert (found.ids, found.message) == (["uncaught-exception"] if message else [], message)


def test_qt_without_a_display_and_its_cure(diagnose, script):
    if not importlib.util.find_spec("PySide6"):
        pytest.skip("it needs PySide6")
    text = "from PySide6.QtGui import QGuiApplication; QGuiApplication([])"

    found = diagnose(text, "export QT_QPA_PLATFORM=xcb DISPLAY=")

    assert "no Qt platform plugin could be initialized" in found.message
    assert script(text, f"export {found.quoted('QT_QPA_PLATFORM')}").returncode == 0


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("c.fatal_error()", "Fatal Python error: the table is in disorder"),
        (TCL_PANIC, "Tcl_SetStringObj called with shared object"),
        (f"{GLIB}.g_malloc(c_size_t(sys.maxsize))", "failed to allocate"),
        (f"{GLIB}.g_assertion_message_expr(b'Gtk', b'a.c', 3, b'f', b'x > 0')", "assertion failed: (x > 0)"),
    ],
    ids=["python", "tcl", "glib-error", "glib-assertion"],
)
@pytest.mark.parametrize("shell", [":", "exec 2>/dev/null"], ids=["file", "device"])
def test_last_words_of_known_libraries(diagnose, shell, text, words):
    found = diagnose(text, shell)

    assert words in found.message
    assert {"assertion-failed", "out-of-memory"} & set(found.ids)


def test_only_a_message_that_says_what_to_change_is_a_cause(diagnose, libraries):
    harness.compile_library(Path(__file__).with_name("leaving.c"), libraries / "libleaving.so")
    [symptom] = diagnose("c.check(0)").report["findings"]
    [cause] = diagnose("load('leaving').run_out_of_files()").report["findings"]

    assert (symptom["level"], "arguments" in symptom["advice"]) == ("symptom", False)
    assert (cause["level"], "ulimit -n" in cause["advice"]) == ("cause", True)


def test_a_message_made_at_run_time_needs_a_file_or_a_watcher(diagnose, tmp_path):
    call = "ctypes.pythonapi.Py_FatalError(b'the table is in disorder')"
    unseen = diagnose(call, "exec 2>/dev/null")
    assert (unseen.id, unseen.message) == ("assertion-failed", None)

    redirection, command = unseen.text.split("`")[1::2]
    assert "the table is in disorder" in diagnose(call, f"exec {redirection}").message
    piped = ["sh", "-c", '"$@" 2>&1 | cat', "sh", *harness.COMMAND, *command.split()[1:], "app.py"]
    assert "the table is in disorder" in harness.run(piped, tmp_path).reports[-1]["message"]


def test_pure_virtual_call(diagnose):
    assert diagnose("load('throwing').draw_destroyed()").ids == ["bad-call"]


@pytest.mark.parametrize("library", ["panics", "panics_stripped"])
def test_rust(diagnose, rust, library):
    panic = diagnose(f"load('{library}').pick(c_size_t(7))")
    assert panic.ids == ["uncaught-exception"]
    assert "the len is 3 but the index is 7" in panic.message
    assert "panics.rs:5" in panic.text

    too_large = diagnose(f"load('{library}').reserve(c_size_t(sys.maxsize))")
    assert too_large.ids == ["out-of-memory"]


def test_panic_that_was_caught_is_stale(diagnose, rust):
    found = diagnose("load('panics').pick_carefully(c_size_t(7)); c.give_up()")

    assert "panicked at" in found.outcome.stderr
    assert (found.message, found.ids) == (None, [])


@pytest.mark.parametrize(
    "text",
    [
        "os.abort()",
        "load('throwing').abort_after_catching()",
        "print('ERROR: the upload failed, and will be tried again', file=sys.stderr); c.give_up()",
        "print('OMP: Error #15: Initializing libomp.so', file=sys.stderr); os.abort()",
        "os.system('echo \"free(): invalid pointer\" >&2'); c.give_up()",
    ],
)
def test_plain_abort_has_no_cause(diagnose, text):
    found = diagnose(text)

    assert found.outcome.returncode == -signal.SIGABRT
    assert (found.message, found.ids) == (None, [])


def test_message_survives_faulthandlers_dump(diagnose):
    found = diagnose("import faulthandler; faulthandler.enable(); c.complain()")

    assert found.message == "grid: fatal error: the mesh has 3 loose edges"
