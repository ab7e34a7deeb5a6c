"""Libraries that were overwritten or unloaded under a running program."""

import platform

import pytest

PLUGIN = """
    #include <unistd.h>
    int plugin_run(void) { return getpid() > 0; }
    int read_null(int *p) { return *p; }
"""
LOAD = """
import os, shutil
plugin = ctypes.CDLL("./libplugin.so")
run, read_null = plugin.plugin_run, plugin.read_null
run()
"""


@pytest.mark.parametrize(
    "change", ["shutil.copyfile('libnew.so', 'libplugin.so')", "os.truncate('libplugin.so', 0)"]
)
def test_overwritten_in_place(build, installed, diagnosis, change):
    build("libplugin.so", PLUGIN)
    build("libnew.so", PLUGIN)

    found = diagnosis(installed(f"{LOAD}{change}; run()"))

    assert (found.id, found.confidence) == ("library-changed", "high")
    assert "libplugin.so was overwritten" in found.summary


@pytest.mark.parametrize("change", ["os.rename('libnew.so', 'libplugin.so')", "os.utime('libplugin.so')"])
def test_replacing_by_rename_does_no_harm(build, installed, loader_findings, change):
    build("libplugin.so", PLUGIN)
    build("libnew.so", "int more[5000] = {1};" + PLUGIN)

    outcome = installed(f"{LOAD}{change}; print(run(), flush=True); read_null(None)")

    assert outcome.stdout == "1\n"
    assert loader_findings(outcome) == []


@pytest.mark.not_for(platform.libc_ver()[0] != "glibc", reason="musl never unloads a library")
def test_call_into_an_unloaded_library(build, installed, diagnosis):
    build("libplugin.so", PLUGIN)
    build("libhost.so", "int call(int (*listener)(void)) { return listener() + 1; }")
    script = f"import _ctypes; call = ctypes.CDLL('./libhost.so').call{LOAD}"
    script += "_ctypes.dlclose(plugin._handle); call(run)"

    found = diagnosis(installed(script, traced=True))

    assert (found.id, found.confidence) == ("library-unloaded", "high")
    assert "libhost.so called plugin_run in libplugin.so" in found.summary
    assert installed(script, found.settings[0]).returncode == 0
