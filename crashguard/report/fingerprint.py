"""Give the same bug the same fingerprint, on any machine and any Python. docs/reports.md states the rule.

A change to what is hashed splits every user's groups, so it needs a new RULE.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Callable
from os.path import basename
from typing import NamedTuple

from crashguard.report import roles
from crashguard.report.code import layer_of, leading_thread, library_stem, plain_name
from crashguard.report.types import Frame, NativeFrame, PythonFrame, ReportData, Signal

RULE = 1
NATIVE_FRAMES = 3
ABORT_FRAMES = 12  # A stripped library's way to abort() has no names to be known by, so look past it.
CYCLE_WINDOW = 200  # Innermost frames in which a recursion is looked for.
CYCLE_TURNS = 3
FIRST_PAGES = 0x10000
MAX_SIGNATURE = 200

NameOf = Callable[[NativeFrame], str | None]

# How libraries fail on purpose. These lie in the library itself, above the code that has the bug.
_WAY_TO_ABORT = re.compile(
    r"<?(?:std|core|alloc)::(?:panic|sys|process|rt|alloc|option|result|terminate|__throw_)|panic_abort::"
    r"|_*rust_|__rustc::|__r[dg]l?_oom|__cxa_|__cxxabiv1::|__gnu_cxx::__verbose|_Unwind_|__gxx_personality"
    r"|__clang_call_terminate|__kmp_(?:abort|fatal)|gomp_v?fatal|qAbort|qt_(?:message|assert)|QMessageLogger::"
    r"|.*(?:LogMessage|ArrowLog|CerrLog)|c10::detail::torch\w+Fail|llvm::report_fatal|(?:je|tc|mi)_|tcmalloc::"
)
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>")  # Frames of their own only before Python 3.12.
_PATH = re.compile(r"[^\s:'\"`(]*/[^\s:'\"`)]*")


class _Part(NamedTuple):
    key: str  # Hashed.
    label: str  # For people.


def identify(report: ReportData, name_of: NameOf | None = None) -> None:
    """Set `signature` and `fingerprint`. `name_of` gives a frame's name as it is without debug files."""
    thread = leading_thread(report)
    stack = _Stack(roles.frames_of(thread, report) if thread else [], report, name_of)
    what: str = report["signal"]["name"] if report["signal"] else report["kind"]
    link = " in "
    if report["kind"] == "loader-error":
        what, link, parts = "loader error", ": ", _loader_error(report["message"] or "")
    elif report["kind"] == "killed":
        link, parts = " of ", _program(report)
    elif report["kind"] != "crash":
        what, parts = report["kind"], stack.standstill()
    elif any(f["id"] == "stack-overflow" and f["confidence"] != "low" for f in report["findings"]):
        what, parts = "stack overflow", stack.cycle() or stack.caller()
    else:
        parts = stack.fault()
    if not parts and report["message"]:
        link, parts = ": ", _message(report["message"])
    hashed = "\n".join([what, *(part.key for part in parts)]).encode(errors="backslashreplace")
    report["fingerprint"] = f"{RULE}:{hashlib.sha256(hashed).hexdigest()[:16]}"
    report["signature"] = (f"{what}{link}{parts[0].label}" if parts else what)[:MAX_SIGNATURE]


class _Stack:
    def __init__(self, frames: list[Frame], report: ReportData, name_of: NameOf | None) -> None:
        self._frames = [frame for frame in frames if not frame.get("inlined")]
        self._run = roles.innermost_native_run(self._frames)
        self._report = report
        self._name_of = name_of or (lambda frame: frame["function"])

    def fault(self) -> list[_Part]:
        """The innermost frames that could own the bug; failing that, the Python line."""
        parts: list[_Part] = []
        signal, room = self._report["signal"], NATIVE_FRAMES
        aborted = signal is not None and signal["name"] == "SIGABRT"
        for frame in self._run:
            if parts and (frame["trust"] == "scan" or not room or len(parts) == ABORT_FRAMES):
                break
            if not (frame["library"] or frame["function"]):
                if parts or _is_nowhere(frame, signal):
                    continue
                return self.caller() or [_Part("?", "code outside any library")]
            if self._is_significant(frame) and not _WAY_TO_ABORT.match(name := self._name_of(frame) or ""):
                parts.append(self._native(frame))
                room -= bool(name) or not aborted
        return parts or self._entry_and_caller() or self._interpreter()

    def standstill(self) -> list[_Part]:
        """Where a living thread is. It may be in a loop, so its line and innermost call do not count."""
        frame = self._python_frame()
        if frame is None:
            return [self._native(native) for native in self._run if self._is_significant(native)][-1:]
        return [_Part(f"{frame['function']} {basename(frame['file'] or '')}", _python_label(frame))]

    def cycle(self) -> list[_Part]:
        """The functions of a recursion, sorted, since the stack may run out in any of them."""
        counts: Counter[_Part] = Counter()
        for frame in self._frames[:CYCLE_WINDOW]:
            if frame["kind"] == "python" and _is_stable(frame):
                counts[_Part(frame["function"] or "", _python_label(frame))] += 1
            elif frame["kind"] == "native" and self._is_significant(frame) and frame["trust"] != "scan":
                counts[self._native(frame)] += 1
        # A short recursion of its own may lie on top of the endless one.
        least = max(CYCLE_TURNS, max(counts.values(), default=0) // 4)
        return sorted({part.key: part for part, count in counts.items() if count >= least}.values())

    def caller(self) -> list[_Part]:
        frame = self._python_frame()
        if frame is None:
            return []
        # The line's text outlasts edits above it, and a new name for the file.
        line = (frame["source"] or "").strip() or f"{basename(frame['file'] or '')}:{frame['line']}"
        return [_Part(f"{frame['function']} {line}", _python_label(frame))]

    def _entry_and_caller(self) -> list[_Part]:
        """The Python line, and the C library's function if ctypes or cffi called that directly."""
        caller = self.caller()
        for frame, outer in zip(self._run, self._run[1:], strict=False):
            if layer_of(frame, self._report) != "runtime":
                break
            if basename(outer["library"] or "").startswith("libffi") and (name := self._name_of(frame)):
                called = f", called by {caller[0].label}" if caller else ""
                return [_Part(plain_name(name), plain_name(name) + called), *caller]
        return caller

    def _interpreter(self) -> list[_Part]:
        """With no Python frame, as at shutdown, the interpreter's own functions are all there is."""
        named = (f for f in self._run if layer_of(f, self._report) == "plumbing" and self._name_of(f))
        first = next(named, None)
        return [self._native(first)] if first else []

    def _python_frame(self) -> PythonFrame | None:
        frames = [frame for frame in self._frames if frame["kind"] == "python"]
        return next(filter(_is_stable, frames), frames[0] if frames else None)

    def _is_significant(self, frame: NativeFrame) -> bool:
        # Which of its modules are built into the interpreter differs from one build to the next.
        return layer_of(frame, self._report) == "code" and "/lib-dynload/" not in (frame["library"] or "")

    def _native(self, frame: NativeFrame) -> _Part:
        stem = library_stem(frame["library"] or "")
        place = f"{stem}+{frame.get('function_offset') or frame['offset']}" if frame["offset"] else stem
        own = self._name_of(frame) if frame["library"] else frame["function"]
        shown = plain_name(frame["function"]) + (f" ({stem})" if stem else "") if frame["function"] else place
        return _Part(plain_name(own) if own else place, shown)


def _is_nowhere(frame: NativeFrame, signal: Signal | None) -> bool:
    """Whether a bad call led here, as opposed to generated code that ran and then faulted."""
    address = frame["address"] or "0x0"
    return int(address, 16) < FIRST_PAGES or (signal is not None and address == signal["address"])


def _is_stable(frame: PythonFrame) -> bool:
    """Whether every Python version has this frame. The standard library's come and go."""
    is_outside = roles.is_users_own(frame) or "-packages/" in (frame["file"] or "")
    return is_outside and frame["function"] not in _COMPREHENSIONS


def _python_label(frame: PythonFrame) -> str:
    path = frame["file"] or "?"
    name = basename(path) if roles.is_users_own(frame) else roles.short_python_path(path)
    return f"{frame['function'] or '?'} ({name})"


def _loader_error(message: str) -> list[_Part]:
    text = re.sub(r"^[\w.]*Error: ", "", _without_folders(message))
    return [_Part(re.sub(r"\S+\.so\b[\w.]*", lambda name: library_stem(name[0]), text), text)] if text else []


def _message(message: str) -> list[_Part]:
    text = re.sub(r":? ?\b0x[0-9a-f]+", "", _without_folders(message))
    text = re.sub(r"^(?:\*\*\* Error in \S+|python[\d.]*:) ", "", text).strip("* ")
    return [_Part(re.sub(r"\d+", "", text), text)]


def _without_folders(message: str) -> str:
    return _PATH.sub(lambda path: basename(path[0]), " ".join(message[:1000].split()))


def _program(report: ReportData) -> list[_Part]:
    words = [basename(word) for word in report["process"].get("command") or ()]
    name = next((word for word in words if not word.startswith(("-", "python"))), None)
    return [_Part(name, name)] if name else []
