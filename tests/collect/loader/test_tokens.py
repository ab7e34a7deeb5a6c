"""$LIB, $PLATFORM and $ORIGIN, checked against where the real loader looks."""

import json
import os
import platform
import re
import sys
from pathlib import Path

import harness
import pytest

pytestmark = pytest.mark.not_for(platform.libc_ver()[0] != "glibc", reason="these are glibc's tokens")

PROVIDER = "int provided(void) { return 1; }"
CONSUMER = "int provided(void); int consume(void) { return provided(); }"


def where_it_looks(folder, env):
    """The last place under `folder`/a that the loader tries. Those before it are subfolders for CPUs."""
    command = [sys.executable, "-c", "import ctypes; ctypes.CDLL('./libuser.so')"]
    trace = harness.run(command, folder, env | {"LD_DEBUG": "libs"}).stderr
    tried = map(os.path.realpath, re.findall(r"trying file=(.*)/", trace))
    return Path([path for path in tried if path.startswith(f"{folder}/a")][-1])


@pytest.mark.parametrize("source", ["RUNPATH", "LD_LIBRARY_PATH"])
@pytest.mark.parametrize("entry", ["$LIB", "${LIB}x/$PLATFORM", "${PLATFORM}", "$LIBRARY/${LIB"])
def test_doctor_finds_a_library_where_the_loader_does(build, cli, tmp_path, source, entry):
    codec = build("built/libcodec.so.2", PROVIDER)
    if source == "RUNPATH":
        flags, env = [f"-Wl,--enable-new-dtags,-rpath,$ORIGIN/a;b/{entry}"], {"LD_LIBRARY_PATH": None}
    else:
        up = os.path.relpath(tmp_path, os.path.dirname(os.path.realpath(sys.executable)))
        flags, env = [], {"LD_LIBRARY_PATH": f"${{ORIGIN}}/{up}/a/{entry}"}
    build("libuser.so", CONSUMER, codec, *flags)
    place = where_it_looks(tmp_path, env)
    place.mkdir(parents=True)
    codec.rename(place / codec.name)

    outcome = cli("doctor", "./libuser.so", "--format", "json", env=env)

    assert outcome.returncode == 0, outcome.stdout
    [node] = [each for each in json.loads(outcome.stdout)["tree"][0]["needs"] if each["name"] == codec.name]
    assert node["path"] == str(place / codec.name)
    assert source in node["found_by"]


def test_a_report_names_the_folder_that_was_searched(build, installed, diagnosis, tmp_path):
    build("libuser.so", CONSUMER, build("built/libcodec.so.2", PROVIDER), "-Wl,-rpath,$ORIGIN/a/$LIB")
    place = where_it_looks(tmp_path, {})
    assert f"({place})" in diagnosis(installed("ctypes.CDLL('./libuser.so')")).evidence
