"""How the packages of some files were installed, so that advice can give the command that changes them."""

from __future__ import annotations

import os
import re
from os.path import basename, dirname

from crashguard.binaries.source import file_start
from crashguard.facts.builds import Install, canonical
from crashguard.report.types import Package
from crashguard.symbols.packages import conda_package_of, distribution_of, headers_of

MAX_HISTORY_BYTES = 1 << 20

# One with an environment marker may not apply here, and does not match.
_REQUIREMENT = r"(?m)^Requires-Dist: *([\w.-]+) *(?:\[[^\]\n]*\])? *\(?([<>=!~][<>=!~\w.*+, ]*)\)? *$"


def install_of(path: str, package: Package, python: str | None) -> Install:
    """`python` is the interpreter that was running."""
    folder = distribution_of(path)
    found = re.findall(_REQUIREMENT, headers_of(folder)) if folder else []
    requires = tuple((canonical(name), specifier.replace(" ", "")) for name, specifier in found)
    if package["installer"] == "conda" and (conda := conda_package_of(path)):
        prefix, name = conda
        return Install(package, name, _conda_tool(prefix), prefix, requires=requires)
    if not folder or package["installer"] in ("conda", "dpkg", "debian", "rpm", "apk"):
        return Install(package, requires=requires)
    # PEP 610. An index may hold a stranger's package of the same name.
    name_on_index = None if os.path.exists(f"{folder}/direct_url.json") else package["name"]
    site = dirname(folder)
    return Install(
        package,
        name_on_index,
        "uv" if package["installer"] == "uv" else "pip",
        _python_of(site, python),
        None if site.endswith("-packages") else site,
        requires,
        any("-linux_" in tag for tag in _tags(folder)),  # As pip builds them. A few on indexes are so too.
    )


def wheel_abis(path: str) -> set[str]:
    """Such as cp310, abi3 or none: the middle of each tag of the wheel that the file came in."""
    folder = distribution_of(path)
    return {tag.partition("-")[2].partition("-")[0] for tag in (_tags(folder) if folder else ())}


def _tags(folder: str) -> list[str]:
    return re.findall(r"(?m)^Tag: *(\S+)", file_start(f"{folder}/WHEEL", 4096).decode(errors="replace"))


def _python_of(site: str, running: str | None) -> str | None:
    """PYTHONPATH may bring in the packages of another environment."""
    prefix = dirname(dirname(dirname(site)))
    is_own = running and os.path.realpath(dirname(dirname(running))) == prefix
    return f"{prefix}/bin/python" if not is_own and os.path.exists(f"{prefix}/pyvenv.cfg") else running


def _conda_tool(prefix: str) -> str:
    """The one that last changed the environment. Who uses micromamba often has no conda."""
    history = file_start(f"{prefix}/conda-meta/history", MAX_HISTORY_BYTES).decode(errors="replace")
    used = [basename(command) for command in re.findall(r"(?m)^# cmd: (\S+)", history)]
    return used[-1] if used and used[-1] in ("mamba", "micromamba") else "conda"
