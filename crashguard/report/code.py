"""What code a frame runs, in terms that hold on any machine. Fingerprints and views share these."""

from __future__ import annotations

import re
from collections.abc import Hashable
from functools import lru_cache
from os.path import basename
from typing import Literal

from crashguard.report import roles
from crashguard.report.types import Finding, Frame, NativeFrame, ReportData, Thread

# runtime: the C and C++ runtimes. plumbing: the interpreter and its call glue. code: all the rest.
Layer = Literal["runtime", "plumbing", "code"]

_COMPILER_MARKS = re.compile(
    r" ?\[(?:clone |abi:)[^\]]*\]|\.(?:cold|part|isra|constprop|lto_priv|llvm|localalias)\b[.\d]*"
    r"|::h[0-9a-f]{16}$|(?<=\))#\d+|@@?[A-Z][\w.]*$"
)
_INNER_TEMPLATE = re.compile(r"(?<=[\w>])(?<!operator)<[^<>]*>")
_BUILD_MARKS = re.compile(r"(?:-[0-9a-f]{8})*(?:-\d[\d.]*)?(?:\.(?:cpython-[^.]*|abi3))?\.so(?:\.[\w.]*)?$")
# gdb names no library for a frame that has a source file, or that is in the executable.
_RUNTIME_SOURCE = re.compile(
    r"(?:\.\.?/)+(?:sysdeps|nptl|malloc|stdlib|assert|csu|elf|dlfcn|debug|misc|libio)/|.*/libstdc\+\+-v3/"
    r"|(?:malloc|abort|assert|raise|pthread_\w+|libc-start)\.c$"
)
_INTERPRETER_SOURCE = re.compile(r"(?:^|/)(?:Python|Objects|Include|Programs|Modules)/")
_INTERPRETER_NAME = re.compile(r"_?Py(?:[A-Z][a-z]\w*?)?_[A-Z]|pymain_|(?:main|_start)$")


def layer_of(frame: NativeFrame, report: ReportData) -> Layer:
    if path := frame["library"]:
        return "runtime" if _is_runtime(path) else "plumbing" if roles.is_plumbing(path, report) else "code"
    if report["origin"] != "log":
        return "code"
    source, name = frame["file"] or "", frame["function"] or ""
    if _RUNTIME_SOURCE.match(source) or name.startswith(("__GI_", "__libc_", "<signal handler")):
        return "runtime"
    return "plumbing" if _INTERPRETER_SOURCE.search(source) or _INTERPRETER_NAME.match(name) else "code"


_is_runtime = lru_cache(1024)(roles.is_runtime)


def plain_name(function: str) -> str:
    """The name without template arguments, or the marks that a compiler gives to its copies of a function."""
    name, removed = _COMPILER_MARKS.sub("", function[:2000]), 1
    while removed:
        name, removed = _INNER_TEMPLATE.subn("", name)
    return name


def library_stem(path: str) -> str:
    """`libgomp` for .../libgomp-a34b3233.so.1, and `_core` for _core.cpython-312-x86_64-linux-gnu.so."""
    return _BUILD_MARKS.sub("", basename(path)[:300])


def frame_key(frame: Frame) -> Hashable:
    """Equal for two frames at the same place in the code."""
    if frame["kind"] == "native":
        return frame["address"], frame["function"], frame["library"], frame["line"]
    if frame["kind"] == "python":
        return frame["function"], frame["file"], frame["line"]
    return frame.get("omitted")


def is_main(thread: Thread, report: ReportData) -> bool:
    return thread["native_id"] is not None and thread["native_id"] == report["process"].get("pid")


def leading_thread(report: ReportData) -> Thread | None:
    """The thread that the report is about: the crashed one, else the GIL's holder, else the main one."""
    return max(
        report["threads"],
        key=lambda thread: (thread["crashed"], bool(thread["holds_gil"]), is_main(thread, report)),
        default=None,
    )


def cause_of(report: ReportData) -> Finding | None:
    """The leading finding, unless it is only a possibility."""
    return next((finding for finding in report["findings"][:1] if finding["confidence"] != "low"), None)
