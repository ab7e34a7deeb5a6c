"""Reports written out by hand, for tests of what is made from the JSON alone."""

import harness

from crashguard.report.blank import blank_native_frame, blank_report, blank_thread, python_frame
from crashguard.store.folder import save

SITE = "/home/marisol/venv/lib/python3.12/site-packages"
FAST = f"{SITE}/fastgrid/_core.cpython-312-x86_64-linux-gnu.so"
PYTHON = "/usr/lib/libpython3.12.so.1.0"
LIBC = "/usr/lib/libc.so.6"
FFI = "/usr/lib/libffi.so.8"
HOSTILE = (
    "``` `x` </details><script>alert(1)</script> @octocat #12 [a](http://e.test) \x1b[31m\n# Top \udcff |"
)


def native(function, library, **more):
    known = {"function": function, "library": library, "address": "0x7f0000001234", "offset": "0x1234"}
    return blank_native_frame() | known | {"trust": "cfi"} | more


def python(function, file, **more):
    return python_frame(function, file, 14) | more


def library(path, name=None, url=None, installer="pip"):
    package = name and {"name": name, "version": "2.4.1", "installer": installer}
    if url:
        package["urls"] = {"Source": url}
    return {
        "path": path,
        "base": "0x7f0000000000",
        "size": 65536,
        "build_id": "68220ae2c65d65c1b6aaa12fa6765a6ec2f5f434",
        "package": package,
    }


def finding(id, libraries=(), **more):
    texts = {
        "summary": "A null pointer was read.",
        "evidence": ["The address was 0x8."],
        "advice": "Check it.",
    }
    return {"id": id, "confidence": "high", **texts, "libraries": list(libraries)} | more


def thread(frames, native_id=41, **more):
    return blank_thread() | {"native_id": native_id, "frames": frames} | more


def crash(frames=None, **more):
    """A null read in the package fastgrid, called from the script of the user marisol."""
    rows = {"name": "rows", "type": "list", "shape": None, "value": None, "length": 3}
    frames = frames or [
        native("grid_sum", FAST, trust="context", file="src/grid.c", line=88),
        native("cfunction_call", PYTHON),
        python("total", "/home/marisol/train.py", source="return grid.sum(rows)", locals=[rows]),
        native("Py_RunMain", PYTHON),
    ]
    report = blank_report("crash") | {
        "signal": {"name": "SIGSEGV", "code": "SEGV_MAPERR", "address": "0x8"},
        "signature": "grid_sum",
        "fingerprint": "1:0123456789abcdef",
        "findings": [finding("null-dereference")],
        "threads": [
            thread(frames, name="MainThread", crashed=True, registers={"rip": "0x7f0000001234"}),
            thread([native("poll", LIBC), python("wait", f"{SITE}/pool/run.py")], 42, name="pool"),
        ],
        "libraries": [
            library(PYTHON),
            library(LIBC),
            library(FAST, "fastgrid", "https://github.com/grid/fastgrid"),
        ],
        "memory_map": [
            {"start": "0x7f0000000000", "end": "0x7f0000010000", "permissions": "r-xp", "path": FAST}
        ],
        "process": {"pid": 41, "user": "marisol", "home": "/home/marisol", "command": ["python", "train.py"]},
        "python": {"version": "3.12.1", "library": PYTHON},
        "system": {"os": "Debian 12", "host": "gpu-box-7.lab.example", "architecture": "x86_64"},
        "environment": {"LD_LIBRARY_PATH": "/home/marisol/lib", "LD_PRELOAD": None},
    }
    return harness.validated(report | more)


def hostile():
    """Every text that a crashed program can choose is markup, an escape sequence and not UTF-8."""
    path = f"{SITE}/fastgrid/{HOSTILE}.so"
    local = {"name": HOSTILE, "type": HOSTILE, "shape": None, "value": HOSTILE}
    frames = [
        native(HOSTILE, path, file=HOSTILE, line=1),
        python(HOSTILE, HOSTILE, source=HOSTILE, locals=[local]),
    ]
    stacks = [{"title": HOSTILE, "frames": frames}]
    return crash(
        message=HOSTILE,
        signature=HOSTILE,
        findings=[
            finding("null-dereference", summary=HOSTILE, evidence=[HOSTILE], advice=HOSTILE, stacks=stacks)
        ],
        threads=[thread(frames, name=HOSTILE, crashed=True), thread(frames[1:], 42, name=HOSTILE)],
        libraries=[library(path, HOSTILE, "https://github.com/grid/fastgrid")],
        memory_map=[{"start": "0x1000", "end": "0x2000", "permissions": HOSTILE, "path": path}],
        process={"pid": 41, "command": [HOSTILE]},
        python={"version": HOSTILE},
        system={"os": HOSTILE},
        environment={HOSTILE: HOSTILE},
        annotations={HOSTILE: HOSTILE},
        breadcrumbs=[{"time": None, "text": HOSTILE}],
        problems=[{"step": HOSTILE, "reason": HOSTILE}],
    )


def store(tmp_path, report):
    """Put the report where the `cli` fixture looks."""
    return save(report, tmp_path / "reports")
