"""What the findings about a crash share: names for code and memory, and the next thing to try."""

from __future__ import annotations

import re
from os.path import basename

from crashguard.diagnosis.loader_words import short
from crashguard.facts import Facts
from crashguard.facts.memory import Region
from crashguard.report import roles
from crashguard.report.code import layer_of, plain_name
from crashguard.report.types import Frame, NativeFrame, PythonFrame, ReportData, Thread

MAX_NAME = 80
MAX_QUOTE = 300

GUARD_HEAP = "To stop at the access that does the harm, use `crashguard run --guard-heap`."
REPEAT = "If it comes and goes, `crashguard run --repeat 20` shows how often, and whether a change helps."
DOCTOR = "It came during an import: `crashguard doctor A B` tries modules alone and in each order."


def size(count: int) -> str:
    for unit, shift in (("PiB", 50), ("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if count >> shift:
            return f"{count / (1 << shift):,.1f}".removesuffix(".0") + f" {unit}"
    return f"{count} byte{'s' * (count != 1)}"


def clipped(text: str, limit: int = MAX_QUOTE) -> str:
    text = " ".join(text.split())
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


def sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!")) else f"{text}."


def function(frame: NativeFrame) -> str | None:
    name = re.sub(r"(?<=.)(?<!operator)\((?!anonymous).*", "", plain_name(frame["function"] or ""))
    name = name if name.startswith(("<", "operator")) else re.sub(r"^[^(<]* (?!new|delete)", "", name)
    name = re.sub(r"^<(\S+) as \S+>|\(anonymous namespace\)::", lambda each: each[1] or "", name)
    return (name if len(name) <= MAX_NAME else f"...{name[3 - MAX_NAME :]}") or None


def code(frame: NativeFrame, facts: Facts) -> str:
    """`parse in libxml2.so.2 (lxml 5.1)`, or as much of that as is known."""
    name, path = function(frame), frame["library"]
    region = facts.maps.containing(int(frame["address"] or "0", 16))
    path = path or (region.path if region and region.is_file else None)  # The loader's list may be damaged.
    if not path:
        return name or ("Generated code" if region else "Native code")
    if roles.is_interpreter(path, facts.report):
        return f"{name} in the interpreter" if name else "The interpreter"
    library = re.sub(r"\.cpython-[^.]*", "", short(path, facts))
    if roles.is_runtime(path) and not name:
        return f"A call into {library}"
    return f"{name} in {library}" if name else library


def lower(subject: str) -> str:
    """For the middle of a sentence. A function's name keeps its case."""
    return re.sub(r"^(The|Generated|Native|A) ", lambda word: word[0].lower(), subject)


def own_code(frames: list[Frame], report: ReportData) -> NativeFrame | None:
    """The innermost native frame, inside any Python frame, that is neither runtime nor interpreter."""
    for frame in roles.innermost_native_run(frames):
        is_in_code = frame["library"] or frame["function"]
        is_header = frame["inlined"] and re.match(r"(\w+ )?(std|__gnu_cxx|core)::", frame["function"] or "")
        if frame["trust"] != "scan" and layer_of(frame, report) == "code" and is_in_code and not is_header:
            return frame
    return None


def culprit(facts: Facts) -> NativeFrame | None:
    """The code that faulted, or that called the runtime or the interpreter which did."""
    top = facts.native_run[0] if facts.native_run else None
    region = facts.maps.containing(facts.program_counter or 0)
    if top and not top["library"] and region and "x" in region.permissions:
        return top
    return own_code(facts.frames, facts.report)


def callee(facts: Facts, caller: NativeFrame | None) -> NativeFrame | None:
    """The function of the runtime or the interpreter that `caller` called, and that did not return."""
    entered = None
    for frame in facts.native_run:
        if frame is caller or roles.is_libffi(frame) or frame["trust"] == "scan":
            break
        # With no caller to stop at, go outwards only through the runtime, or until there is a name.
        if (
            entered
            and not caller
            and (
                frame["library"] != entered["library"]
                or (entered["function"] and not roles.is_runtime(frame["library"]))
            )
        ):
            break
        if frame["library"] and not frame["inlined"]:
            entered = frame
    return entered if entered and entered["library"] != (caller and caller["library"]) else None


def who(facts: Facts) -> str:
    """The subject of a sentence about the crash."""
    frame = culprit(facts) or callee(facts, None)
    if frame is None or (roles.is_runtime(frame["library"]) and facts.signal_name == "SIGABRT"):
        return "The program"
    return code(frame, facts)


def inside(facts: Facts) -> str | None:
    """Evidence that the fault is in code that only worked on what it was given."""
    caller = culprit(facts)
    if not caller or not (entered := callee(facts, caller)):
        return None
    place = lower(code(entered, facts)).removeprefix("a call into ")
    return f"The fault is inside {place}, which {lower(code(caller, facts))} called."


def blamed(facts: Facts) -> list[str | None]:
    frame = culprit(facts)
    return [frame["library"]] if frame else []


def python_place(frames: list[Frame]) -> str | None:
    """`train.py:14`: the user's own innermost line, or else any."""
    pythons: list[PythonFrame] = [f for f in frames if f["kind"] == "python" and f["file"] and f["line"]]
    frame = next(filter(roles.is_users_own, pythons), pythons[0] if pythons else None)
    return f"{basename(frame['file'] or '')}:{frame['line']}" if frame else None


def check_the_call(facts: Facts, what: str) -> str:
    place = python_place(facts.frames)
    return f"Check the arguments of the call at {place} for {what}." if place else f"Look for {what}."


def is_foreign_call(facts: Facts) -> bool:
    """Whether Python made the call through ctypes or cffi."""
    return any(roles.is_ctypes_or_cffi(frame, facts.report) for frame in facts.native_run)


def in_interpreter(facts: Facts) -> str | None:
    """Advice for a fault in the interpreter, with no other native code between it and the Python line."""
    top = facts.native_run[0]["library"] if facts.native_run else None
    if culprit(facts) or not roles.is_interpreter(top, facts.report) or is_foreign_call(facts):
        return None
    if roles.outside_code(facts.report) == []:
        return (
            "No third-party native code is loaded. Look for Python code that reaches into the interpreter, "
            "as ctypes, cffi, `gc.get_referrers` and hand-made code objects do. "
            "Without any, the bug is CPython's."
        )
    return f"The interpreter is often only the victim of native code that ran earlier. {next_step(facts)}"


def thread(each: Thread) -> str:
    return f"thread {each['native_id']}" + (f" ({clipped(each['name'], 40)})" if each["name"] else "")


def memory(region: Region, facts: Facts) -> str:
    """What a mapping is, as the object of a sentence."""
    names = {"[heap]": "the heap", "[stack]": "the main thread's stack"}
    if any(library["path"] == region.path for library in facts.report["libraries"]):
        part = "code" if "x" in region.permissions else "data" if "w" in region.permissions else "constants"
        return f"the {part} of {basename(region.path or '')}"
    if region.is_file:
        return f"a mapping of {region.path}"
    return names.get(region.path or "") or f"{size(region.end - region.start)} of anonymous memory"


def is_importing(facts: Facts) -> bool:
    """Whether the crash is in the loading of a library or of an extension module."""
    python = next((frame for frame in facts.frames if frame["kind"] == "python"), None)
    if python and "importlib" in (python["file"] or ""):
        return True
    return any(frame["function"] == "dlopen" for frame in facts.native_run)


def is_raced(facts: Facts) -> bool:
    """Whether another thread was running in the library that crashed."""
    path = next(iter(blamed(facts)), None)
    others = (each["frames"][:1] for each in facts.report["threads"] if not each["crashed"])
    return bool(path) and any(top[0].get("library") == path for top in others if top)


def next_step(facts: Facts) -> str:
    """The command that finds the culprit, where the stack may show only the victim."""
    if facts.report["origin"] == "log":
        return f"For the whole stack, use `crashguard run`. {GUARD_HEAP}"
    is_guarded = facts.guard is not None or "guarded" in (facts.report["process"].get("allocator") or "")
    if is_importing(facts):
        return DOCTOR if is_guarded else f"{GUARD_HEAP} {DOCTOR}"
    if is_raced(facts):
        return REPEAT if is_guarded else f"{GUARD_HEAP} {REPEAT}"
    return REPEAT if is_guarded else GUARD_HEAP
