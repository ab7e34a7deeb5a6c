"""What the failure's report says about which experiments are worth making."""

import re
from collections.abc import Iterable
from functools import cached_property

from crashguard.experiments.runner import Place
from crashguard.facts import Facts, symptoms
from crashguard.report import findings, roles
from crashguard.report.code import leading_thread, library_stem
from crashguard.report.findings import FindingType, level_of
from crashguard.report.types import Finding, Frame, NativeFrame, ReportData, Thread

_DAMAGE = (
    *(findings.HEAP_CORRUPTION, findings.INVALID_ADDRESS, findings.BAD_CALL),
    *(findings.USE_AFTER_FREE, findings.REFCOUNT_ERROR, findings.SMASHED_STACK),
)


class Clues:
    def __init__(self, report: ReportData) -> None:
        self.report, self.kind = report, report["kind"]
        self.thread = leading_thread(report)
        self.frames = roles.frames_of(self.thread, report) if self.thread else []
        first = report["findings"][0] if report["findings"] else None
        is_sure = first and level_of(first) == "cause" and first["confidence"] == "high"
        self.cause = first if is_sure else None  # What one report has settled.

    def finding(self, *types: FindingType) -> Finding | None:
        ids = [each.id for each in types]
        return next((each for each in self.report["findings"] if each["id"] in ids), None)

    def suggests(self, *types: FindingType) -> bool:
        """Whether the report leads with such a finding, or has one that nothing surer stands above."""
        found = self.finding(*types)
        return bool(found and found["confidence"] != "low" and self.cause in (None, found))

    def allows(self, *types: FindingType) -> bool:
        """Whether the cause is open, or is one of these."""
        return not self.cause or self.cause["id"] in [each.id for each in types]

    @cached_property
    def place(self) -> Place | None:
        """The user's own line at which it failed."""
        stacks = [self.frames, *(self._frames(each) for each in self.python_threads)]
        own = (f for stack in stacks for f in stack if f["kind"] == "python" and roles.is_users_own(f))
        lines = (
            (f["file"] or "", f["line"])
            for f in own
            if f["line"] and "/crashguard/runtime/" not in (f["file"] or "")
        )
        return next(lines, None)

    @cached_property
    def libraries(self) -> list[str]:
        """Those that a finding blames or that are on the stack, the likeliest first."""
        blamed = [path for each in self.report["findings"][:1] for path in each.get("libraries", [])]
        paths = dict.fromkeys([*blamed, *self.libraries_in(self.frames)])
        return [
            path for path in paths if not (roles.is_runtime(path) or roles.is_plumbing(path, self.report))
        ]

    @property
    def suspects(self) -> list[str]:
        """With none on the stack, any library from outside may have done the harm earlier."""
        return self.libraries or (roles.outside_code(self.report) or [])[::-1]

    def libraries_in(self, frames: Iterable[Frame]) -> list[str]:
        natives = (each for each in frames if each["kind"] == "native" and each["trust"] != "scan")
        return [each["library"] or "" for each in natives if roles.is_significant(each, self.report)]

    @cached_property
    def python_threads(self) -> list[Thread]:
        threads = self.report["threads"]
        return [each for each in threads if any(frame["kind"] == "python" for frame in self._frames(each))]

    def calls_of_others(self) -> list[list[NativeFrame]]:
        """The native call that each other Python thread is in."""
        others = (each for each in self.python_threads if each is not self.thread)
        return [roles.innermost_native_run(self._frames(each)) for each in others]

    def is_inside(self, pattern: str) -> bool:
        """Whether a native function or library on the stack has such a name."""
        natives = (each for each in self.frames if each["kind"] == "native")
        return any(re.search(pattern, f"{f['function']} {library_stem(f['library'] or '')}") for f in natives)

    @property
    def is_importing(self) -> bool:
        files = (each["file"] or "" for each in self.frames if each["kind"] == "python")
        return self.kind == "loader-error" or any(file.startswith("<frozen importlib.") for file in files)

    @property
    def is_ending(self) -> bool:
        is_exiting = self.kind != "exit" and symptoms.exiting_thread(Facts(self.report))
        return bool(self.report["python"].get("finalizing") or is_exiting)

    @property
    def is_in_interpreter(self) -> bool:
        """With no library's code between the failure and the Python line."""
        calls = roles.innermost_native_run(self.frames)
        return self.kind == "crash" and bool(calls) and not self.libraries_in(calls)

    @property
    def may_be_damage(self) -> bool:
        """Such a failure comes and goes with the layout of the heap, which any change may shift."""
        is_possible = self.kind == "crash" and self.allows(*_DAMAGE)
        calls = (each["library"] for each in roles.innermost_native_run(self.frames))
        innermost = next((path for path in calls if not roles.is_runtime(path)), None)
        is_null_call = self.finding(findings.BAD_CALL) and Facts(self.report).fault_address == 0
        is_wild = self.finding(*_DAMAGE) and not is_null_call
        return is_possible and bool(
            is_wild or self.is_in_interpreter or roles.is_interpreter(innermost, self.report)
        )

    def is_near(self, other: "Clues") -> bool:
        return self.place == other.place or bool(set(self.libraries) & set(other.libraries))

    def _frames(self, thread: Thread) -> list[Frame]:
        return roles.frames_of(thread, self.report)


def short_name(path: str) -> str:
    """The folder of an installed library's package, or else the library's own name."""
    _, is_installed, inside = path.rpartition("-packages/")
    return re.split(r"[/.]", inside)[0] if is_installed else library_stem(path)
