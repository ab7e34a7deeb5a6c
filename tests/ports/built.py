"""The ports that ports/ports.mk has built and named in $TESTED_PORTS."""

import os
from dataclasses import dataclass
from functools import cache

import harness
from cases import runner

FOLDER = harness.ROOT / ".cache" / "ports"


@dataclass(frozen=True)
class Port:
    name: str

    @property
    def folder(self):
        return FOLDER / self.name

    @property
    def python(self):
        return self.folder / "python"

    @property
    def is_emulated(self):
        return "qemu" in self.python.read_text()

    @property
    def traits(self):
        return [*self.name.split("-"), *["emulated"] * self.is_emulated]

    @property
    def environment(self):
        return {"PYTHONPATH": f"{self.folder / 'site'}:{FOLDER / 'tools'}", "CRASHGUARD_REPORT_TIMEOUT": 40}

    def run_case(self, case, way, libraries, folder):
        env = self.environment
        if way == "run" and self.is_emulated:  # The emulator cannot follow the wrapper's exec.
            shim = self.folder / "site" / "crashguard" / "libcrashguard_shim.so"
            env["QEMU_SET_ENV"] = f"LD_PRELOAD={shim}"
            way = "install"
        return self.finished(runner.run_case(case, way, libraries, folder, [self.python], env))

    def report_by(self, folder, *words):
        return harness.run([self.python, "-m", "crashguard", *words], folder, self.environment, 300).report

    def finished(self, outcome):
        """Under emulation a crash leaves a raw record, as on a board that is too small for more."""
        for record in outcome.folder.glob("*.raw") if self.is_emulated else ():
            command = [*harness.COMMAND, "symbolize", "--sysroot", self.folder / "root", record]
            finishing = harness.run(command, outcome.folder)
            assert finishing.returncode == 0, finishing.stderr
        return outcome


@cache
def tested():
    return [Port(name) for name in os.environ.get("TESTED_PORTS", "").split()]


def with_kernel():
    """qemu-user has no ptrace, and its core files name no library."""
    return [port for port in tested() if not port.is_emulated]
