"""Work out whose bug a crash most likely is, or say that the report does not show it."""

import re
from os.path import basename
from typing import NamedTuple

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
from crashguard.report.types import Finding, Frame, NativeFrame, Package, PythonFrame, ReportData
from crashguard.report.words import WHY_COMMAND, package_label
from crashguard.share.installed import package_of

MAX_NAMED = 6

_LETS_GO = r"(?i)dealloc|resize|close"
_SYSTEM_INSTALLERS = ("dpkg", "rpm", "apk")
_SYSTEM_FOLDERS = ("/lib", "/usr/lib", "/usr/local/cuda")
_CPYTHON_URLS = {"Issues": "https://github.com/python/cpython/issues"}
_FIND_THE_CULPRIT = f"To find the culprit first: {WHY_COMMAND}"


class Verdict(NamedTuple):
    reason: str  # Whole sentences, for the user.
    packages: tuple[Package, ...] = ()  # Whom to tell, the likeliest first.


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
        return _blame_caller(frames, report)
    if kind and kind.blames == "nobody":
        return Verdict("The owner is probably no package: the cause lies outside their code. See its advice.")
    if kind and kind.blames == "threads":
        return _blame_threads(cause, frames, report)
    if kind is ABI_MISMATCH:
        return _blame_build(paths, report)
    if kind is REFCOUNT_ERROR:
        return _blame_extensions(paths, report)
    if kind is UNCHECKED_ERROR and paths:
        return _blame_library(paths[0], [], report)  # Whatever it was given, it should have raised the error.
    if kind is USE_AFTER_FREE and (verdict := _blame_freeing(cause, frames, report)):
        return verdict
    if kind is HEAP_CORRUPTION and level_of(cause) == "cause":
        return _blame_caller(frames, report)
    if kind is HEAP_CORRUPTION and not paths:
        return _only_the_victim(
            "The heap was damaged earlier, and the stack shows only the code that noticed."
        )
    if len(paths) > 1:
        return _blame_all(paths, frames, report)
    if paths and not (roles.is_runtime(paths[0]) or roles.is_plumbing(paths[0], report)):
        return _blame_library(paths[0], frames, report)
    if kind is STACK_OVERFLOW and report["origin"] == "process":
        return Verdict(
            "The owner is unknown: the stack ran out, and the code that met its end need not be "
            "what used it up. Look first at the code or the data that recurs."
        )
    return None


def _blame_threads(cause: Finding, frames: list[Frame], report: ReportData) -> Verdict:
    """A library need not be safe for threads. The bug is in the Python code that puts it on them."""
    stacks = [*(stack["frames"] for stack in cause.get("stacks", ())), frames]
    own = [f for stack in stacks for f in stack if f["kind"] == "python" and roles.is_users_own(f)]
    library = next((_owner_of(path, report) for path in cause.get("libraries", ())), None)
    if own:
        unless = f" It is for {package_label(library)} only if its manual allows that." if library else ""
        return Verdict(f"Your own code uses it across threads, in {_place(own[0])}: see the advice.{unless}")
    callers = (f["file"] or "" for stack in stacks for f in stack if f["kind"] == "python")
    packages = filter(None, (package_of(path, report) for path in callers if "-packages/" in path))
    if caller := next((each for each in packages if not library or each["name"] != library["name"]), library):
        return Verdict(
            f"Likely owner: {package_label(caller)}, whose code makes the calls on those threads.", (caller,)
        )
    return Verdict("The owner is unknown: no frame shows whose Python code uses it across threads.")


def _blame_build(paths: list[str], report: ReportData) -> Verdict:
    if not (package := next((_owner_of(path, report) for path in paths), None)):
        return Verdict("The owner is unknown, but this is a matter of what is installed: see the advice.")
    return Verdict(
        f"{package_label(package)} was built for another release of what is installed: see the advice. "
        "Tell its maintainers only if its newest release fails too, or its metadata allows this pair.",
        (package,),
    )


def _blame_extensions(paths: list[str], report: ReportData) -> Verdict:
    """The code that meets a dead object is mostly not the code that killed it."""
    if len(paths) == 1:
        return _blame_library(paths[0], [], report)
    names = ", ".join(basename(path) for path in paths[:MAX_NAMED])
    return _only_the_victim(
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
    caller = _python_caller(outside)
    if not caller:
        return None
    if package := package_of(caller["file"] or "", report):
        return Verdict(
            f"Likely owner: {package_label(package)}, which leaves it dangling in {_place(caller)}.",
            (package,),
        )
    where = f" in {_place(caller)}" if freeing else ""
    return Verdict(
        f"Your own code let the memory go{where} while something still pointed into it: see the advice. "
        "It is a library's bug only if the library should have kept that memory alive."
    )


def _by_stack(frames: list[Frame], report: ReportData) -> Verdict:
    run = [frame for frame in roles.innermost_native_run(frames) if frame["trust"] != "scan"]
    responsible = roles.responsible_frame([*run], report)
    inside = run[: run.index(responsible)] if responsible else []
    if responsible and responsible["library"] and not _has_foreign_call(inside, report):
        return _blame_library(responsible["library"], frames, report)
    if _has_foreign_call(run, report) or _in_ctypes(frames):
        return _blame_caller(frames, report)
    failing = next((frame for frame in run if not roles.is_runtime(frame["library"])), None)
    if failing and roles.is_interpreter(failing["library"], report):
        return _in_interpreter(failing is run[0], report)
    caller = _python_caller(frames)
    if caller and caller["file"] and (package := package_of(caller["file"], report)):
        return Verdict(
            f"Likely owner: {package_label(package)}, "
            f"going only by the innermost Python frame ({_place(caller)}).",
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
        return _only_the_victim(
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
        (_cpython(report),),
    )


def _only_the_victim(why: str) -> Verdict:
    return Verdict(f"The owner is unknown. {why} {_FIND_THE_CULPRIT}")


def _blame_all(paths: list[str], frames: list[Frame], report: ReportData) -> Verdict:
    owners = [(path, _owner_of(path, report)) for path in paths]
    names = [f"{package_label(package)} ({basename(path)})" if package else path for path, package in owners]
    found = [package for _, package in owners if package]
    if any(
        package["installer"] in _SYSTEM_INSTALLERS for package in found
    ):  # A wheel brought the two together.
        found = [*filter(None, [_nearest_package(frames, "", report)]), *found]
    packages = {
        each["name"]: each for each in sorted(found, key=lambda each: each["installer"] in _SYSTEM_INSTALLERS)
    }
    both = " and ".join(dict.fromkeys(names))
    return Verdict(
        f"The cause involves {both}. Tell either's maintainers, and name both.", (*packages.values(),)
    )


def _blame_library(path: str, frames: list[Frame], report: ReportData) -> Verdict:
    name, package = basename(path), _owner_of(path, report)
    if not package and not path.startswith(_SYSTEM_FOLDERS):
        return Verdict(
            f"The evidence points to {name}, which belongs to no installed package. "
            "If you built it, this is your own code's bug and not a third party's."
        )
    caller = _python_caller(frames)
    if caller and roles.is_users_own(caller) and _is_called_through_ffi(path, frames, report):
        return Verdict(
            f"The fault is in {name}, but your own code calls it through ctypes or cffi, "
            f"in {_place(caller)}. Check that call's arguments and types first: "
            "a bad call is not a third party's bug."
        )
    if package and package["installer"] not in _SYSTEM_INSTALLERS:
        return Verdict(
            f"Likely owner: {package_label(package)}, since the evidence points to its {name}.", (package,)
        )
    user = _nearest_package(frames, path, report)
    called = (
        f" It was called by {package_label(user)}, whose maintainers can tell whose bug it is."
        if user
        else ""
    )
    owner = f" ({package_label(package)})" if package else ""
    return Verdict(
        f"The evidence points to the system's {name}{owner}.{called}", (*filter(None, (user, package)),)
    )


def _blame_caller(frames: list[Frame], report: ReportData) -> Verdict:
    caller = _python_caller(frames)
    if caller is None:
        return Verdict(
            "The owner is unknown: a ctypes or cffi call failed, and no Python frame shows who made it."
        )
    if package := package_of(caller["file"] or "", report):
        return Verdict(
            f"Likely owner: {package_label(package)}, whose ctypes or cffi call failed, in {_place(caller)}.",
            (package,),
        )
    return Verdict(
        f"Your own code makes the failing ctypes or cffi call, in {_place(caller)}. "
        "Check its arguments and types: a bad call is not a third party's bug."
    )


def _owner_of(path: str, report: ReportData) -> Package | None:
    if "/lib-dynload/" in path and not roles.is_runtime(path):
        return _cpython(report)
    return package_of(path, report)


def _cpython(report: ReportData) -> Package:
    version = report["python"].get("version")
    return {"name": "CPython", "version": version, "installer": None, "urls": _CPYTHON_URLS}


def _nearest_package(frames: list[Frame], callee: str, report: ReportData) -> Package | None:
    """The innermost Python package on the stack."""
    for frame in frames:
        if frame["kind"] == "gap":
            continue
        path = frame["library"] if frame["kind"] == "native" else frame["file"]
        if path and path != callee and "-packages/" in path and not roles.is_plumbing(path, report):
            return package_of(path, report)
        if frame["kind"] == "python" and roles.is_users_own(frame):
            break
    return None


def _has_foreign_call(run: list[NativeFrame], report: ReportData) -> bool:
    return any(roles.is_ctypes_or_cffi(frame, report) for frame in run)


def _is_called_through_ffi(path: str, frames: list[Frame], report: ReportData) -> bool:
    run = roles.innermost_native_run(frames)
    return any(frame["library"] == path for frame in run) and _has_foreign_call(run, report)


def _in_ctypes(frames: list[Frame]) -> bool:
    innermost = next((frame for frame in frames if frame["kind"] == "python"), None)
    return innermost is not None and innermost["function"] in ("string_at", "wstring_at")


def _python_caller(frames: list[Frame]) -> PythonFrame | None:
    """The innermost Python frame outside the standard library."""
    for frame in frames:
        if frame["kind"] == "python" and (roles.is_users_own(frame) or "-packages/" in (frame["file"] or "")):
            return frame
    return None


def _place(frame: PythonFrame) -> str:
    path = frame["file"] or ""
    name = basename(path) if roles.is_users_own(frame) else roles.short_python_path(path)
    return f"{name}:{frame['line']}" if frame["line"] else name
