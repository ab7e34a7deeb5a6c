"""Imported by crashguard.pth under `-X crashguard` or CRASHGUARD=1. Nothing here may stop Python starting."""

import os
import sys

import crashguard
from crashguard import _settings


def _start() -> None:
    switch, option = os.environ.get("CRASHGUARD", ""), sys._xoptions.get("crashguard")
    if switch not in ("", "0", "1"):
        _settings.warn(f"CRASHGUARD is ignored: it must be 0 or 1, not {switch!r}")
    if switch == "0" or (switch != "1" and option is None):
        return
    crashguard.install(option if option and option is not True else None, children=True)
    if os.environ.get("CRASHGUARD_DUMP_ON") or os.environ.get("CRASHGUARD_HANG"):
        from crashguard.integrations.stalls import watch_as_variables_say

        watch_as_variables_say()
    if os.environ.get("CRASHGUARD_GUARD_HEAP"):
        from crashguard.integrations import guard_heap

        guard_heap.start()


try:
    _start()
except Exception as error:
    _settings.warn(f"not turned on: {error}")
