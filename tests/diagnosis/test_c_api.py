"""Reference counts and unchecked errors."""

import sys
import sysconfig

import pytest
from harness import crashed_thread

with_pymalloc = pytest.mark.not_for(sysconfig.get_config_var("Py_GIL_DISABLED"), reason="it has mimalloc")


@pytest.mark.not_for(sys.version_info >= (3, 12), reason="None is immortal")
@pytest.mark.parametrize("shell", [":", "exec 2>/dev/null"])
def test_none_runs_out_and_only_the_extension_in_use_is_named(careless, shell):
    found = careless("import numpy\ndef add():\n    while True: careless.give_none(1)\nadd()", shell=shell)

    assert (found.id, found.level, found.confidence) == ("refcount-error", "cause", "high")
    assert "None ran out" in found.text
    assert "careless.so" in found.text
    assert "numpy" not in found.text
    assert "careless.so" in found.owner


@with_pymalloc
def test_a_variable_holds_a_dead_object(careless):
    found = careless("""
        import csv
        def main():
            receipt = csv.writer(sys.stdout)
            careless.release(receipt)
            careless.read_null(0)
        main()
    """)

    assert (found.ids, found.confidence) == (["refcount-error"], "high")
    assert "A _csv.writer object was freed while `receipt`" in found.text
    assert "passed to `release` at app.py:14" in found.text
    assert "careless.so" in found.owner


@with_pymalloc
def test_a_borrowed_reference_outlives_its_object(careless):
    found = careless("""
        careless.keep(lambda event: len(event))
        careless.call_kept("closed")
    """)

    assert found.id == "refcount-error"
    assert "A function object was freed" in found.text
    assert "careless.so" in found.text


def test_an_unchecked_null_gives_the_pending_exception(careless):
    found = careless("careless.weigh(object())")

    assert (found.ids, found.level) == (["unchecked-error"], "cause")
    assert found.text.startswith("weigh in careless.so")
    assert "AttributeError: 'object' object has no attribute 'weight'" in found.text
    assert crashed_thread(found.report)["pending_exception"]["type"] == "AttributeError"


def test_a_secret_in_a_pending_exception_is_removed(careless):
    found = careless(
        """
        class Parcel:
            @property
            def weight(self):
                raise KeyError(os.environ["URL"])
        careless.weigh(Parcel())
    """,
        env={"URL": "postgres://ann:plum-kettle-9@db/shop"},
    )

    assert "KeyError: postgres://" in found.text
    assert "kettle" not in str(found.report) + found.outcome.stderr


def test_a_destructor_that_crashes_as_an_exception_unwinds_has_not_ignored_it(careless):
    found = careless("careless.Widget(1)")

    assert found.ids == ["null-dereference"]
    assert "An exception was pending" in found.text


def test_sound_frees_and_a_cleared_error_leave_only_the_symptom(careless):
    found = careless("careless.tidy_then_read_null([1.5, 2])")

    assert (found.ids, found.level) == (["null-dereference"], "symptom")
    assert "Ruled out: a stack overflow; a pending exception; another thread" in found.text
    assert "Symptom: tidy_then_read_null" in found.outcome.stderr
    assert "Cause" not in found.outcome.stderr
    assert "`crashguard why app.py`" in found.outcome.stderr


def test_a_symptom_mentions_an_empty_array_that_no_variable_holds(careless):
    found = careless("import numpy\nmask = numpy.ones((48, 64))\ncareless.read_null(mask[60:80])")

    assert "an empty ndarray, of shape (0, 64)" in found.text
