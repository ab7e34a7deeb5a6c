"""The everyday and hostile cases on each port. docs/platforms.md explains the exceptions."""

import dataclasses
import json
import re
import shutil
from functools import cache

import pytest
from cases import runner
from fixtures.outside import core_of

from ports import built

CASES = {case.name: case for case in runner.cases_in("everyday", "hostile")}
LIBRARIES = sorted({name for case in CASES.values() for name in re.findall(r"\./(lib\w+\.so)", case.text)})
SMOKE = ("null_read", "abort", "null_call", "loader_lock_held")
FROM_CORE = (*SMOKE, "uncaught_cpp_exception", "callback", "worker_thread", "overflow_python_thread")

# Each table is keyed by a trait of the port.
LEFT_OUT = {
    "musl": {
        "double_free": "musl's allocator faults where glibc's aborts with a message",
        "malloc_lock_held": "it damages a list that only glibc's allocator has",
    },
    "emulated": {
        "no_address_space": "qemu-user ignores the limit on memory",
        "no_file_descriptors": "qemu-user refuses the helper process, which has descriptors of its own",
        "stderr_full_pipe": "qemu-user blocks for ever as it prints its own last line",
    },
}

# The frames that a case asks for, and what stands in their place.
OTHER_FRAMES = {
    "aarch64": {
        "native:ffi_call": "library:libffi",  # It ends in a jump, so it has no frame.
        "native:smash_return_address@stacks.c": "library:libffi",  # The overflow hits its caller's frame.
    },
    "glibc": {"library:libc.so": "library:-2.28.so"},  # It is several files, named by version.
    "emulated": {"native:null_read": "library:libfaults.so"},  # A deleted file's names are only in memory.
}

# Cases whose stacks must hold, but whose causes need not.
WITHOUT_CAUSE = {
    "aarch64": {"divide_by_zero": "the CPU does not trap, so the case sends the signal"},
    "armv7": {"divide_by_zero": "the CPU does not trap, so the case sends the signal"},
}


def applying(table, port):
    return {key: value for trait in port.traits for key, value in table.get(trait, {}).items()}


def adapted(case, port):
    text = json.dumps(case.want)
    for asked, given in applying(OTHER_FRAMES, port).items():
        text = text.replace(f'"{asked}"', f'"{given}"')
    want = json.loads(text)
    if case.name in applying(WITHOUT_CAUSE, port):
        want = {key: value for key, value in want.items() if key not in ("finding", "message")}
    # 32 bits have no room for hundreds of stacks of the usual size.
    is_crowded = case.name == "many_threads" and "armv7" in port.traits
    start = "import threading; threading.stack_size(1 << 20); " if is_crowded else ""
    return dataclasses.replace(case, text=start + case.text, want=want)


@pytest.fixture(scope="session")
def libraries_for(tmp_path_factory):
    @cache
    def build(port):
        if "kernel" in port.traits:  # The emulated machine has no compiler.
            return port.folder / "libraries"
        compilers = f"CC={port.folder / 'cc'}", f"CXX={port.folder / 'c++'}"
        return runner.build_libraries(tmp_path_factory.mktemp(port.name), *compilers, *LIBRARIES)

    return build


def on_port(port, name):
    reason = applying(LEFT_OUT, port).get(name)
    label = f"{port.name}-{'smoke-' * (name in SMOKE)}{name}"
    return pytest.param(port, name, id=label, marks=pytest.mark.not_for(reason, reason=reason))


@pytest.mark.not_for(not built.tested(), reason="ports/ports.mk names the ports")
@pytest.mark.parametrize(("port", "name"), [on_port(port, name) for port in built.tested() for name in CASES])
def test_case(port, name, libraries_for, tmp_path):
    case = adapted(CASES[name], port)
    way = "install" if case.holds_under("install") else "run"
    runner.assert_holds(case, port.run_case(case, way, libraries_for(port), tmp_path))


@pytest.mark.not_for(not built.with_kernel(), reason="ports/ports.mk names the ports")
@pytest.mark.parametrize("name", FROM_CORE)
@pytest.mark.parametrize("port", built.with_kernel(), ids=lambda port: port.name)
def test_core(port, name, libraries_for, tmp_path):
    case = adapted(CASES[name], port)
    shutil.copytree(libraries_for(port), tmp_path, dirs_exist_ok=True, symlinks=True)
    (tmp_path / case.path.name).write_text(case.text)
    core = core_of([port.python, case.path.name], tmp_path, case.want.get("env"))

    report = port.report_by(tmp_path, "core", core)

    core.unlink()
    for check in (runner.assert_ending, runner.assert_stacks, runner.assert_cause):
        check(case, report)
