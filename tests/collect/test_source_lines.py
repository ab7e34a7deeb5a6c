import os
import sys

import harness
import pytest
from harness import crashed_thread

MODULE = """\
import os

def work(first, second):
    for count in range(3000):  # Enough for the interpreter to specialize it.
        total = first + second * count + len(os.sep)
    assert total
    return os.kill(os.getpid(), first + second + len("ab") - 2)
"""
LINE = MODULE.splitlines()[-1].strip()


def sources(report):
    """By function. Of several with one name, the innermost."""
    frames = [frame for frame in crashed_thread(report)["frames"] if frame["kind"] == "python"]
    return {frame["function"]: frame["source"] for frame in reversed(frames)}


@pytest.mark.parametrize("options", [[], ["-OO"]])
def test_a_module_that_the_program_wrote_has_its_line(python, options):
    outcome = python(
        f"""
        import crashguard
        crashguard.install()
        with open("generated.py", "w") as file:
            file.write({MODULE + "1 is 1"!r})
        import generated
        generated.work(2, 4)
        """,
        launcher=[sys.executable, "-Wignore", *options],
    )

    assert sources(outcome.report) == {"work": LINE, "<module>": "generated.work(2, 4)"}
    assert "Warning" not in outcome.stderr


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("import os\n", "import os\n\n", None),
        ("first + second + len", "first - second + len", None),
        ("first + second + len", "second + first + len", None),
        ('"ab"', '"cd"', None),
        ("- 2", "- 3", None),
        ("kill", "nice", None),
        ("count", "index", None),
        ("def work", "def (", None),
        ("import os", "import os, sys", LINE),
    ],
)
def test_a_file_edited_between_its_import_and_install(python, tmp_path, old, new, expected):
    (tmp_path / "edited.py").write_text(MODULE)
    outcome = python(f"""
        import edited, os
        before = os.stat("edited.py")
        with open("edited.py", "w") as file:
            file.write({MODULE.replace(old, new)!r})
        os.utime("edited.py", ns=(before.st_atime_ns, before.st_mtime_ns - 10**12))
        import crashguard
        crashguard.install()
        edited.work(2, 4)
    """)

    assert sources(outcome.report)["work"] == expected


def test_a_file_edited_before_a_fork(python, tmp_path):
    (tmp_path / "edited.py").write_text(MODULE)
    outcome = python(f"""
        import edited, os, time
        with open("edited.py", "w") as file:
            file.write({"# A new first line." + os.linesep + MODULE!r})
        time.sleep(0.05)  # The child's start is known to a hundredth of a second.
        if os.fork() == 0:
            import crashguard
            crashguard.install()
            edited.work(2, 4)
        os.wait()
    """)

    assert sources(outcome.report) == {"work": None, "<module>": "edited.work(2, 4)"}


def test_a_link_that_points_at_another_release(python, tmp_path):
    for release, text in (("one", MODULE), ("two", f"\n{MODULE}")):
        (tmp_path / release).mkdir()
        (tmp_path / release / "service.py").write_text(text)
    (tmp_path / "current").symlink_to("two")
    outcome = python("""
        import crashguard, os, sys
        crashguard.install()
        sys.path.append(os.path.abspath("current"))
        import service
        os.remove("current")
        os.symlink("one", "current")
        service.work(2, 4)
    """)

    assert sources(outcome.report)["work"] is None


def test_a_deleted_file_that_linecache_still_holds(python, tmp_path):
    (tmp_path / "gone.py").write_text(MODULE)
    outcome = python("""
        import crashguard, gone, linecache, os
        crashguard.install()
        linecache.getlines(gone.__file__)
        os.remove(gone.__file__)
        gone.work(2, 4)
    """)

    assert sources(outcome.report)["work"] == LINE


@pytest.mark.parametrize("name", ["<ipython-input-3-9f2c>", "/nowhere/ipykernel_41/2210.py", "<générée>"])
def test_a_cell_that_is_only_in_linecache(python, name):
    outcome = python(f"""
        import crashguard, linecache
        crashguard.install()
        cell = {MODULE + "work(2, 4)  # 细胞"!r}
        linecache.cache[{name!r}] = len(cell), None, cell.splitlines(True), {name!r}
        exec(compile(cell, {name!r}, "exec"))
    """)

    assert sources(outcome.report) == {"work": LINE, "<module>": "work(2, 4)  # 细胞"}


def test_a_command_has_its_lines_and_lends_none_to_exec(tmp_path):
    command = "import crashguard, os\ncrashguard.install()\ndef run(): exec('0\\nos.abort()')\nrun()"
    report = harness.run([sys.executable, "-Bc", command], tmp_path).report

    found = [frame["source"] for frame in crashed_thread(report)["frames"] if frame["kind"] == "python"]
    assert found == [None, command.splitlines()[2], "run()"]


@pytest.mark.not_for(sys.version_info < (3, 13), reason="older REPLs do not keep their input")
def test_input_to_the_repl(tmp_path):
    typed = b"import crashguard, os\ncrashguard.install()\ndef stop(): os.abort()\n\nstop()\n"
    report = harness.run([sys.executable, "-i"], tmp_path, stdin=typed).report

    assert sources(report)["stop"] in ("def stop(): os.abort()", None if sys.version_info < (3, 14) else "")


def test_doctest_examples(python):
    outcome = python('''
        """
        >>> def stop():
        ...     os.abort()
        >>> stop()
        """
        import crashguard, doctest, os
        crashguard.install()
        doctest.testmod()
    ''')

    assert list(sources(outcome.report).items())[-1] == ("stop", "os.abort()")
    assert sources(outcome.report)["<module>"] == "stop()"


@pytest.mark.parametrize("change", ["nothing", "file", "host"])
def test_a_record_that_is_finished_later(python, cli, tmp_path, change):
    (tmp_path / "library.py").write_text(MODULE)
    outcome = python("""
        import library, sys
        sys.frozen = True  # No reporter runs.
        import crashguard
        crashguard.install()
        library.work(2, 4)
    """)
    [raw] = outcome.folder.glob("*.raw")
    if change == "file":
        (tmp_path / "library.py").write_text(MODULE.replace("kill", "nice"))
    if change == "host":
        host = os.uname().nodename.encode()
        raw.write_bytes(raw.read_bytes().replace(b"host\0" + host, b"host\0" + b"?" * len(host)))
    cli("list")

    assert sources(outcome.report)["work"] == (LINE if change == "nothing" else None)
    assert "source lines" not in [problem["step"] for problem in outcome.report["problems"]]
