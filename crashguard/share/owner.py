"""Work out whose bug a crash most likely is, or say that the report does not show it."""

import re
from os.path import basename

from crashguard.report import roles
from crashguard.report.findings import (
    ABI_MISMATCH,
    BY_ID,
    HEAP_CORRUPTION,
    REFCOUNT_ERROR,
    STACK_OVERFLOW,
    UNCHECKED_ERROR,
    USE_AFTER_FREE,
    level_of,
)
from crashguard.report.types import Finding, Frame, ReportData
from crashguard.report.words import package_label
from crashguard.share.installed import package_of
from crashguard.share.verdicts import (
    Verdict,
    blame_all,
    blame_caller,
    blame_library,
    cpython,
    has_foreign_call,
    only_the_victim,
    owner_of,
    place_of,
    python_caller,
)

MAX_NAMED = 6

_LETS_GO = r"(?i)dealloc|resize|close"


def find_owner(report: ReportData) -> Verdict:
    thread = roles.crashed_thread(report)
    frames = thread["frames"] if thread else []
    cause = next((finding for finding in report["findings"] if finding["confidence"] != "low"), None)
    if verdict := cause and _by_cause(cause, frames, report):
        return verdict
    if report.get("lost") and not cause:
        return Verdict("The owner is unknown: the report is incomplete, and what it lacks may show another.")
    return _by_stack(frames, report)


def _by_cause(cause: Finding, frames: list[Frame], report: ReportData) -> Verdict | None:
    paths = cause.get("libraries", [])
    kind = BY_ID.get(cause["id"])  # A later release may have written the report.
    if kind and kind.blames == "caller":
        return blame_caller(frames, report)
    if kind and kind.blames == "nobody":
        return Verdict("The owner is probably no package: the cause lies outside their code. See its advice.")
    if kind and kind.blames == "threads":
        return _blame_threads(cause, frames, report)
    if kind is ABI_MISMATCH:
        return _blame_build(paths, report)
    if kind is REFCOUNT_ERROR:
        return _blame_extensions(paths, report)
    if kind is UNCHECKED_ERROR and paths:
        return blame_library(paths[0], [], report)  # Whatever it was given, it should have raised the error.
    if kind is USE_AFTER_FREE and (verdict := _blame_freeing(cause, frames, report)):
        return verdict
    if kind is HEAP_CORRUPTION and level_of(cause) == "cause":
        return blame_caller(frames, report)
    if kind is HEAP_CORRUPTION and not paths:
        return only_the_victim(
            "The heap was damaged earlier, and the stack shows only the code that noticed."
        )
    if len(paths) > 1:
        return blame_all(paths, frames, report)
    if paths and not (roles.is_runtime(paths[0]) or roles.is_plumbing(paths[0], report)):
        return blame_library(paths[0], frames, report)
    if kind is STACK_OVERFLOW and report["origin"] != "log":
        return Verdict(
            "The owner is unknown: the stack ran out, and the code that met its end need not be "
            "what used it up. Look first at the code or the data that recurs."
        )
    return None


def _blame_threads(cause: Finding, frames: list[Frame], report: ReportData) -> Verdict:
    """A library need not be safe for threads. The bug is in the Python code that puts it on them."""
    stacks = [*(stack["frames"] for stack in cause.get("stacks", ())), frames]
    own = [f for stack in stacks for f in stack if f["kind"] == "python" and roles.is_users_own(f)]
    library = next((owner_of(path, report) for path in cause.get("libraries", ())), None)
    if own:
        unless = f" Tell {package_label(library)} only if its manual allows that." if library else ""
        return Verdict(
            f"Your own code uses it across threads, in {place_of(own[0])}: see the advice.{unless}"
        )
    callers = (f["file"] or "" for stack in stacks for f in stack if f["kind"] == "python")
    packages = filter(None, (package_of(path, report) for path in callers if "-packages/" in path))
    if caller := next((each for each in packages if not library or each["name"] != library["name"]), library):
        return Verdict(
            f"Likely owner: {package_label(caller)}, whose code makes the calls on those threads.", (caller,)
        )
    return Verdict("The owner is unknown: no frame shows whose Python code uses it across threads.")


def _blame_build(paths: list[str], report: ReportData) -> Verdict:
    if not (package := next((owner_of(path, report) for path in paths), None)):
        return Verdict("The owner is unknown, but this is a matter of what is installed: see the advice.")
    return Verdict(
        f"{package_label(package)} was built for another release of what is installed: see the advice. "
        "Tell its maintainers only if its newest release fails too, or its metadata allows this pair.",
        (package,),
    )


def _blame_extensions(paths: list[str], report: ReportData) -> Verdict:
    """The code that meets a dead object is mostly not the code that killed it."""
    if len(paths) == 1:
        return blame_library(paths[0], [], report)
    names = ", ".join(basename(path) for path in paths[:MAX_NAMED])
    return only_the_victim(
        f"Any of these could have lost the reference: {names}." if paths else "No extension is in sight."
    )


def _blame_freeing(cause: Finding, frames: list[Frame], report: ReportData) -> Verdict | None:
    """Where Python code let the memory go, the library that then followed the pointer is only the victim."""
    freeing = next((s["frames"] for s in cause.get("stacks", ()) if s["title"].startswith("Freed")), None)
    if freeing is None and cause.get("libraries"):
        return None
    if freeing is not None:
        native = roles.responsible_frame(freeing, report)
        names = [frame["function"] or "" for frame in roles.innermost_native_run(freeing)]
        is_asked_for = not native or any(re.search(_LETS_GO, name) for name in names)
        if not is_asked_for:
            return None
    victim = roles.responsible_frame(frames, report)
    home = roles.short_python_path((victim and victim["library"]) or "").partition("/")[0]
    outside = [f for f in freeing or frames if f"-packages/{home}/" not in str(f.get("file"))]
    caller = python_caller(outside)
    if not caller:
        return None
    if package := package_of(caller["file"] or "", report):
        return Verdict(
            f"Likely owner: {package_label(package)}, which leaves it dangling in {place_of(caller)}.",
            (package,),
        )
    where = f" in {place_of(caller)}" if freeing else ""
    return Verdict(
        f"Your own code let the memory go{where} while something still pointed into it: see the advice. "
        "It is a library's bug only if the library should have kept that memory alive."
    )


def _by_stack(frames: list[Frame], report: ReportData) -> Verdict:
    run = [frame for frame in roles.innermost_native_run(frames) if frame["trust"] != "scan"]
    responsible = roles.responsible_frame([*run], report)
    inside = run[: run.index(responsible)] if responsible else []
    if responsible and responsible["library"] and not has_foreign_call(inside, report):
        return blame_library(responsible["library"], frames, report)
    if has_foreign_call(run, report) or _in_ctypes(frames):
        return blame_caller(frames, report)
    failing = next((frame for frame in run if not roles.is_runtime(frame["library"])), None)
    if failing and roles.is_interpreter(failing["library"], report):
        return _in_interpreter(failing is run[0], report)
    caller = python_caller(frames)
    if caller and caller["file"] and (package := package_of(caller["file"], report)):
        return Verdict(
            f"Likely owner: {package_label(package)}, "
            f"going only by the innermost Python frame ({place_of(caller)}).",
            (package,),
        )
    if report["origin"] == "log":
        return Verdict(
            "The owner is unknown: the log does not show which library failed. "
            "To find out, run the program again with: crashguard run"
        )
    return Verdict(
        "The owner is unknown: no stack points to a library. To see all threads: crashguard show --all"
    )


def _in_interpreter(is_innermost: bool, report: ReportData) -> Verdict:
    if roles.outside_code(report) != []:
        return only_the_victim(
            "It failed in the interpreter, which is often only the victim of native code that ran earlier."
        )
    # A call from the interpreter to the C library may be `os.abort`, or a built-in ctypes without names.
    has_ctypes = any(basename(library["path"]).startswith("_ctypes.") for library in report["libraries"])
    if has_ctypes or not is_innermost:
        return Verdict(
            "The owner is unknown, but no third-party native code is loaded. If the program neither "
            "ends itself nor uses ctypes or cffi, tell CPython's maintainers."
        )
    return Verdict(
        "Likely owner: CPython, since the fault is in the interpreter and no third-party native code is "
        "loaded. First rule out Python code that reaches into it, as cffi and `gc.get_referrers` do.",
        (cpython(report),),
    )


def _in_ctypes(frames: list[Frame]) -> bool:
    innermost = next((frame for frame in frames if frame["kind"] == "python"), None)
    return innermost is not None and innermost["function"] in ("string_at", "wstring_at")
