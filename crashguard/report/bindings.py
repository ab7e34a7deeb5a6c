"""Tell an author's own native code from what Cython, pybind11, nanobind, PyO3 and Numba put around it."""

from __future__ import annotations

import re
from itertools import groupby, pairwise, zip_longest
from os.path import basename

from crashguard.report.code import library_stem, plain_name
from crashguard.report.types import Frame, NativeFrame

_CYTHON = ("__pyx_", "__Pyx_")
# Patterns are compiled only for a frame that has the tool's name in it.
_TOOLS = {
    "pybind11": ("pybind11", r"/include/pybind11/"),
    "nanobind": ("nanobind", r"/include/nanobind/|/nanobind[^/]*/src/"),
    "pyo3": ("PyO3", r"/pyo3(?:-ffi)?-\d[^/]*/src/"),
}
_NUMBA_DISPATCH = ("call_cfunc", "Dispatcher_call", "compile_and_invoke")
_PYO3_WRAPPER = r"__py(?:function_(\w+)|method_(\w+)__)"
_HOLDS_BOUND_CODE = (
    r"cpp_function::initialize<|func_create<|callback_fn<|argument_loader<.*>::call(?:_impl)?<|::trampoline$"
)
_LAMBDAS_OWNER = r"[<,] ?([\w:]+)\([^()]*\)::(?:\{lambda|\$_\d|'lambda)"
_LAMBDAS_BODY = r"([\w:~]+)\(.*\)(?: const)?::(?:\{lambda.*\}|\$_\d+)::operator\(\)"
_BOUND_CODE = r"(?:\}|\$_\d+|\))::operator\(\)|__pyfunction_|__pymethod_"  # A lambda's body, or PyO3's.
_STANDARD = ("std::", "__gnu_cxx::", "core::", "alloc::", "<core::", "<std::", "<alloc::", "__rust_try")
_HEADERS = ("/usr/include/", "/include/c++/", "/include/python3", "/lib/gcc/", "/lib/clang/", "/rustc/")
_CYTHON_SLOTS = ("__pyx_tp_", "__pyx_mp_", "__pyx_sq_", "__pyx_nb_")
# Of the frames that one call of a function makes, those that come later here are further out.
_WRAPPERS = ("__pyx_pf_", "__pyx_pw_", "prop_", *_CYTHON_SLOTS, "__pyfunction_", "__pymethod_", "cpython::")


def written_name(frame: NativeFrame) -> str | None:
    """The function's name as its author knows it, if the symbol's is a tool's."""
    if original := frame.get("original"):
        return original["function"]
    function = frame["function"] or ""
    if function.startswith("__pyx_"):
        from crashguard.report.cython_names import function_name

        return function_name(re.split(r"[(. ]", function)[0], library_stem(frame["library"] or ""))
    if "__py" in function and (wrapper := re.search(_PYO3_WRAPPER, function)):
        return None if "trampoline" in function else wrapper[1] or wrapper[2]
    return None


def shown_name(frame: NativeFrame) -> str | None:
    """A name that is free of a tool's templates, where the frame allows one."""
    if not _may_hold_bound_code(frame):
        function = frame["function"] or ""
        body = re.match(_LAMBDAS_BODY, plain_name(function)) if "::operator()" in function else None
        return f"<lambda in {body[1]}>" if body else written_name(frame) or frame["function"]
    owner = re.search(_LAMBDAS_OWNER, frame["function"] or "")
    is_authors = owner and not owner[1].startswith(("pybind11::", "nanobind::"))
    return f"<lambda in {owner[1]}>" if owner and is_authors else "<bound function>"


def tool_of(frame: NativeFrame) -> str | None:
    """The tool whose own code the frame is."""
    function, file = frame["function"] or "", frame["file"] or ""
    if function.startswith(_CYTHON):
        return None if written_name(frame) else "Cython"
    if function.startswith(_NUMBA_DISPATCH) and basename(frame["library"] or "").startswith("_dispatcher."):
        return "Numba"
    if function.endswith("::trampoline") and re.search(r"__pyfunction_|__pymethod_|pyo3|_PYO3_DEF", function):
        return "PyO3"
    for word, (tool, folder) in _TOOLS.items():
        # The file decides, since an author may write in the tool's namespace.
        if word in file and re.search(folder, file):
            return tool
        # The demangler gives up on some of their names.
        if not file and word in function and re.match(rf"<?{word}::|_ZZ?N[KOR]*8{word}", function):
            return tool
    return None


def is_standard(frame: NativeFrame) -> bool:
    """Whether its code is from a header of the system or of Python, or from Rust's own library."""
    if file := frame["file"]:
        return any(folder in file for folder in _HEADERS)
    return (frame["function"] or "").startswith(_STANDARD)


def _may_hold_bound_code(frame: NativeFrame) -> bool:
    """Without DWARF, a function that was inlined into the tool's template has no frame but this."""
    return not frame["file"] and bool(
        tool_of(frame) and re.search(_HOLDS_BOUND_CODE, frame["function"] or "")
    )


def glue_in(frames: list[Frame]) -> dict[int, str]:
    """The tool of each frame that a view may fold, by the frame's `id`. None has its author's code."""
    glue: dict[int, str] = {}
    for _, group in groupby(frames, lambda frame: (frame["kind"], frame.get("library"))):
        glue |= _glue_in_run([frame for frame in group if frame["kind"] == "native"])
    return glue


def _glue_in_run(run: list[NativeFrame]) -> dict[int, str]:
    """The frames are of one library, and each is called by the next."""
    glue = {id(frame): tool for frame in run if (tool := tool_of(frame))}
    inner: NativeFrame | None = None  # The last one of the author's.
    has_bound_code = False
    for frame, caller in zip_longest(run, run[1:]):
        if tool := glue.get(id(frame)):
            is_only_trace = _may_hold_bound_code(frame) and not has_bound_code
            if is_only_trace or (caller and id(caller) not in glue and _is_interface(frame, tool, caller)):
                del glue[id(frame)]
                has_bound_code |= is_only_trace
        elif inner and _is_wrapper(frame, inner):
            is_cythons = "__pyx_" in (frame["function"] or "")
            glue[id(frame)] = "Cython" if is_cythons else "PyO3" if frame["library"] else "Numba"
        if id(frame) not in glue and not is_standard(frame):
            inner = frame
        if glue and not tool and re.search(_BOUND_CODE, frame["function"] or ""):
            has_bound_code = True
    for caller, frame in pairwise(reversed(run)):
        if id(caller) in glue and is_standard(frame):
            glue.setdefault(id(frame), glue[id(caller)])
    return glue


def _is_interface(frame: NativeFrame, tool: str, caller: NativeFrame) -> bool:
    """Whether the author called it by name, as with `pybind11::array::at`."""
    is_inner = "detail" in (frame["file"] or "") or "::detail::" in plain_name(frame["function"] or "")
    return tool in ("pybind11", "nanobind") and not is_inner and not is_standard(caller)


def _is_wrapper(frame: NativeFrame, inner: NativeFrame) -> bool:
    """Whether it only passes a call on to `inner`, the function of the same name."""
    if not (name := written_name(frame)):
        return False
    inner_name = written_name(inner) or plain_name(inner["function"] or "").rpartition("::")[2]
    is_slot = (frame["function"] or "").startswith(_CYTHON_SLOTS)
    is_slot = is_slot and inner_name.startswith(name.rpartition(".")[0] + ".__")
    return (name == inner_name or is_slot) and _wrapping(frame) > _wrapping(inner)


def _wrapping(frame: NativeFrame) -> int:
    function = (frame["function"] or "").partition("(")[0]
    return max((rank for rank, mark in enumerate(_WRAPPERS, 1) if mark in function), default=0)


def authors_frame(frame: NativeFrame, frames: list[Frame]) -> NativeFrame:
    """If the frame is glue, the author's that was inlined there, or else the one that called it."""
    is_plain = not (tool_of(frame) or written_name(frame) or is_standard(frame))
    if is_plain or id(frame) not in (glue := glue_in(frames)):
        return frame
    own = [
        each for each in frames if each["kind"] == "native" and id(each) not in glue and not is_standard(each)
    ]
    own = [each for each in own if each["library"] == frame["library"]]
    return min(own, key=lambda each: each["address"] != frame["address"], default=frame)
