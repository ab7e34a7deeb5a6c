"""Native code that ended the process in the middle of a Python call."""

import re
from os.path import basename

from crashguard.diagnosis import crash_words as words
from crashguard.facts import Facts
from crashguard.report.code import is_main
from crashguard.report.exiting import only_carries_exit_out
from crashguard.report.findings import NATIVE_EXIT
from crashguard.report.roles import frames_of, short_python_path
from crashguard.report.types import Finding, Frame, NativeFrame

# A pattern for a function on the way to the exit, and what that function stands for.
_STATEMENTS = (
    ("xerbla_", "LAPACK's XERBLA"),
    (r"^_gfortran_error_stop", "Fortran's ERROR STOP"),
    (r"^_gfortran_stop_|^for_stop|^_FortranAStop|^s_stop$", "Fortran's STOP"),
    (r"^_gfortrani?_(?:runtime_error|os_error|generate_error|st_|transfer_)", "a Fortran runtime error"),
)
_CONTAIN = (
    "No `except` can catch an exit: to outlive it, make the call in a `ProcessPoolExecutor`. "
    "Only the library's maintainers can make it return an error."
)


def native_exit(facts: Facts) -> Finding | None:
    if facts.report["kind"] != "exit":
        return None
    status = facts.report.get("exit_status")
    call = f"{facts.exit_call or 'exit'}({'' if status is None else status})"
    seems_fine = "The exit status is 0, so the program seems to have succeeded." if status == 0 else None
    frames: list[Frame] = [frame for frame in facts.native_run if not only_carries_exit_out(frame)]
    frame, line = _asker(frames, facts), words.python_place(facts.frames)
    statement = next((name for pattern, name in _STATEMENTS if words.is_on_stack(pattern, facts)), None)
    if not frame and not statement and words.is_foreign_call(facts):
        return NATIVE_EXIT.finding(
            "high",
            f"The ctypes or cffi call{f' at {line}' if line else ''} ended the process with {call}.",
            [
                seems_fine,
                "Python's `finally` blocks and atexit callbacks did not run, nor were its files flushed.",
            ],
            "To end the program from Python, call `sys.exit`, or `os._exit` to skip its shutdown.",
        )
    said = words.quote(re.sub(r"(?m)^(?:ERROR )?STOP +(?:\d+$)?", "", facts.message))
    how = f"{statement or call}{said and f': {said}'}"
    is_xerbla = words.is_on_stack("xerbla_", facts)
    caller = _caller_of(frame, frames, facts) if is_xerbla else None
    return NATIVE_EXIT.finding(
        "high",
        words.sentence(f"{words.code(frame, facts, 'native code')} ended the process with {how}"),
        [
            caller
            and f"XERBLA rejects an argument, which came from {words.code(caller, facts, opens=False)}.",
            _interrupted(line, facts),
            seems_fine,
        ],
        f"{_mend(frame, line, is_xerbla, said)} {_CONTAIN}",
        [each["library"] for each in filter(None, [caller or frame])],
    )


def _asker(frames: list[Frame], facts: Facts) -> NativeFrame | None:
    """A stripped library's `die` has no name, so a caller that has one stands for it."""
    first = words.own_code(frames, facts.report)
    named = words.own_code([frame for frame in frames if frame.get("function")], facts.report)
    return named if first and named and named["library"] == first["library"] else first


def _caller_of(frame: NativeFrame | None, frames: list[Frame], facts: Facts) -> NativeFrame | None:
    """The first code outside the frame's library."""
    outside = [each for each in frames if frame and each.get("library") != frame["library"]]
    return words.own_code(outside, facts.report)


def _interrupted(line: str | None, facts: Facts) -> str:
    lost = "No `finally` block or atexit callback ran."
    if line and _is_importing(facts):
        return f"It came as a library was being loaded, at {line}. {lost}"
    if line:
        return f"The call at {line} never returned. {lost}"
    main = next((each for each in facts.report["threads"] if is_main(each, facts.report)), None)
    if main and not main["crashed"] and (line := words.python_place(frames_of(main, facts.report))):
        return f"It ran on a thread with no Python code, while the main thread was at {line}. {lost}"
    return lost


def _mend(frame: NativeFrame | None, line: str | None, is_xerbla: bool, said: str) -> str:
    source = f"{basename(frame['file'])}:{frame['line']}" if frame and frame["file"] and frame["line"] else ""
    if is_xerbla:
        return "Look for NaN, an empty array or a wrong dimension in what the routine is given."
    if said:
        return f"Mend what the message complains of{f', for the call at {line}' if line else ''}."
    if source:
        return f"The test before {source} shows what it refused."
    return "What it printed last, or its source at that function, shows what it refused."


def _is_importing(facts: Facts) -> bool:
    """Whether it came in the loading of a library or of an extension module."""
    file = next((frame["file"] for frame in facts.frames if frame["kind"] == "python"), None)
    is_importlib = short_python_path(file or "").startswith(("<frozen importlib.", "importlib/"))
    return is_importlib or any(frame["function"] == "dlopen" for frame in facts.native_run)
