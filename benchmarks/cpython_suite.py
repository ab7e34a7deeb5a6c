"""Run a slice of CPython's own tests with and without `install()`, and list the results that differ.

    python benchmarks/cpython_suite.py [--children] [MODULE ...]

With --children, crashguard is on in every subprocess of the tests too.
"""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from xml.etree import ElementTree

MODULES = ["test_signal", "test_threading", "test_faulthandler", "test_subprocess", "test_ctypes"]
RUN = "import runpy; runpy.run_module('test', run_name='__main__')"


def results(first_statement: str, module: str) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        command = [
            sys.executable,
            "-c",
            f"{first_statement}; {RUN}",
            "--junit-xml",
            f"{folder}/out.xml",
            module,
        ]
        subprocess.run(command, cwd=folder, env=os.environ | {"CRASHGUARD_DIR": folder}, capture_output=True)
        cases = ElementTree.parse(f"{folder}/out.xml").iter("testcase")
    endings = ("failure", "error", "skipped")
    return {c.attrib["name"]: next((e.tag for e in c if e.tag in endings), "passed") for c in cases}


def main() -> int:
    install = f"import crashguard; crashguard.install(children={'--children' in sys.argv})"
    differences = 0
    for module in [word for word in sys.argv[1:] if word != "--children"] or MODULES:
        bare, ours = results("pass", module), results(install, module)
        print(module, dict(Counter(ours.values())), flush=True)
        for name in sorted(bare.keys() | ours.keys()):
            if bare.get(name) != ours.get(name):
                differences += 1
                print(f"  {name}: {bare.get(name)} without, {ours.get(name)} with")
    return differences > 0


if __name__ == "__main__":
    sys.exit(main())
