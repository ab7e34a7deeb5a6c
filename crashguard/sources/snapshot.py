"""This process's own Python frames, for where the C half is not available."""

import os
import sys
import threading
import traceback
from itertools import dropwhile

from crashguard.facts import Facts
from crashguard.report.blank import blank_report, blank_thread, python_frame

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def facts_of_this_process() -> Facts:
    report = blank_report("snapshot")
    report["process"] = {"pid": os.getpid(), "command": sys.orig_argv}
    report["python"] = {"version": sys.version.split()[0], "executable": sys.executable}
    report["problems"].append({"step": "native frames", "reason": "the C half is not available here"})
    known = {thread.ident: thread for thread in threading.enumerate()}
    for ident, top in sys._current_frames().items():
        thread = blank_thread()
        thread["ident"] = ident
        if ident in known:
            thread["name"], thread["native_id"] = known[ident].name, known[ident].native_id
        places = ((frame.f_code, line) for frame, line in traceback.walk_stack(top))
        for code, line in dropwhile(lambda place: place[0].co_filename.startswith(_PACKAGE), places):
            thread["frames"].append(python_frame(code.co_name, code.co_filename, line))
        report["threads"].append(thread)
    return Facts(report)
