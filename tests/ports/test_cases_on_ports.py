import dataclasses
import json
from functools import cache

import pytest
from cases import runner

from ports import built

CASES = {case.name: case for case in runner.cases_in("everyday", "hostile")}
SMOKE = ("null_read", "abort", "null_call", "loader_lock_held")

NOT_UNDER_EMULATION = {
    "no_address_space": "qemu-user ignores the limit on memory",
    "no_file_descriptors": "qemu-user refuses the helper process, which has descriptors of its own",
    "stderr_full_pipe": "qemu-user blocks for ever as it prints its own last line",
}

# The frames that a case asks for, and what stands in their place.
ON_AARCH64 = {
    "native:ffi_call": "library:libffi",  # It ends in a jump, so it has no frame.
    "native:smash_return_address@stacks.c": "library:libffi",  # The buffer lies below its caller's frame.
}
ON_OLD_GLIBC = {"library:libc.so": "library:-2.28.so"}  # It is several files, named by version.
WITHOUT_MEMORY = {"native:null_read": "library:libfaults.so"}  # A deleted file's names are only there.


def adapted(case, port):
    if port.is_emulated and case.name in NOT_UNDER_EMULATION:
        pytest.skip(NOT_UNDER_EMULATION[case.name])
    changes = (
        (ON_AARCH64 if "aarch64" in port.name else {})
        | (ON_OLD_GLIBC if "glibc" in port.name else {})
        | (WITHOUT_MEMORY if port.is_emulated else {})
    )
    want = json.dumps(case.want)
    for asked, given in changes.items():
        want = want.replace(f'"{asked}"', f'"{given}"')
    # 32 bits have no room for hundreds of stacks of the usual size.
    is_crowded = case.name == "many_threads" and "armv7" in port.name
    start = "import threading; threading.stack_size(1 << 20); " if is_crowded else ""
    return dataclasses.replace(case, text=start + case.text, want=json.loads(want))


@pytest.fixture(scope="session")
def libraries_for(tmp_path_factory):
    @cache
    def build(port):
        return runner.build_libraries(
            tmp_path_factory.mktemp(port.name), f"CC={port.folder / 'cc'}", f"CXX={port.folder / 'c++'}"
        )

    return build


@pytest.mark.parametrize("name", CASES, ids=lambda name: f"smoke-{name}" if name in SMOKE else name)
@pytest.mark.parametrize("port", built.tested(), ids=lambda port: port.name)
def test_case(port, name, libraries_for, tmp_path):
    case = adapted(CASES[name], port)
    way = "install" if case.holds_under("install") else "run"
    runner.assert_holds(case, port.run_case(case, way, libraries_for(port), tmp_path))
