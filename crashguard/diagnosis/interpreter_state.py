"""Native code that ran when the interpreter was not there for it: without the GIL, or during shutdown."""

from __future__ import annotations

import re
from itertools import dropwhile, takewhile

from crashguard.diagnosis import crash_words as words
from crashguard.facts import Facts
from crashguard.facts.symptoms import exiting_thread, is_own_doing, thread_inside
from crashguard.report import roles
from crashguard.report.code import layer_of
from crashguard.report.findings import DURING_SHUTDOWN, GIL_NOT_HELD
from crashguard.report.roles import is_libffi
from crashguard.report.types import Confidence, Finding, Frame, NativeFrame, Thread

_SAYS_NO_GIL = (
    r"with the GIL held|without holding the GIL|GIL is released|PyGILState_Check\(\)|GIL is either not"
)
_NEEDS_NO_GIL = (
    r"_?Py(?:GILState_|Eval_(?:Restore|Acquire)Thread|Thread_|Mem_Raw|Mutex_|OS_|_AddPending|_FatalError"
    r"|ThreadState_(?:New|Swap|Delete)|_Exit|_Finalize|_Initialize|Time_|_Decode|_Encode|TraceMalloc_)"
)
# A function that such a call reaches may release the GIL, and rightly.
_CALLS = r"Call|[cC]all$|vectorcall|EvalFrame|PyImport_|PyIter_Next"
_SAYS_SHUTDOWN = r"at interpreter shutdown|while finalizing|during finalization"


def gil_not_held(facts: Facts) -> Finding | None:
    if not is_own_doing(facts) or facts.report["python"].get("finalizing"):
        return None
    said = facts.message and re.search(_SAYS_NO_GIL, facts.message)
    call = _api_call(facts.frames, facts) if facts.is_attached is False else None
    holder = next((each for each in facts.report["threads"] if each["holds_gil"]), None)
    confidence: Confidence = "high"
    state = f"The GIL was held by {words.thread(holder)}." if holder else "No thread held the GIL."
    if not call and not said:
        # The thread that holds it crashes on what the other has done meanwhile.
        if not (found := _intruder(facts)):
            return None
        confidence, call = "medium", found[1]
        state = f"That was in {words.thread(found[0])}, while the crashed thread ran the interpreter."
    entry, caller = call or (None, words.culprit(facts))
    who = words.code(caller, facts, "a foreign call" if call else "native code")
    name = entry and words.function(entry)
    has_gil = not facts.report["python"].get("free_threaded")
    advice = "put `PyGILState_Ensure` and `PyGILState_Release` around the call (`with gil:` in Cython)."
    if words.is_foreign_call(facts):
        advice = f"CDLL and cffi release the GIL, and `ctypes.PyDLL` keeps it: use that, or {advice}"
    is_known = facts.report["origin"] != "log" and has_gil
    return GIL_NOT_HELD.finding(
        confidence,
        f"{who} used Python's C API without {'the GIL' if has_gil else 'an attached thread state'}.",
        [
            name and f"It was inside {name}.",
            words.said(facts) if said else None,
            state if is_known else None,
        ],
        words.capital(advice),
        [caller["library"] if caller else None],
    )


def _api_call(frames: list[Frame], facts: Facts) -> tuple[NativeFrame, NativeFrame | None] | None:
    """If the stack ends in the interpreter, and native code called it: the way in, and that caller."""
    report = facts.report
    run = [frame for frame in roles.innermost_native_run(frames) if frame["trust"] != "scan"]
    rest = list(dropwhile(lambda frame: roles.is_runtime(frame["library"]), run))
    api = list(
        takewhile(lambda frame: roles.is_interpreter(frame["library"], report) and not is_libffi(frame), rest)
    )
    caller = next(iter(rest[len(api) :]), None)
    if not api or not caller or re.match(_NEEDS_NO_GIL, api[-1]["function"] or ""):
        return None
    is_direct = is_libffi(caller)
    if layer_of(caller, report) != "code" and not is_direct:
        return None
    went_on = any(re.search(_CALLS, frame["function"] or "") for frame in api[1:])
    is_null = facts.fault_address is not None and facts.fault_address < 4096 and len(rest) == len(run)
    # Where ctypes is built in, the way into a callback lies in the interpreter too.
    if is_direct and "closure" in (caller["function"] or ""):
        return None
    if went_on and not (is_null and frames is facts.frames):
        return None
    return api[-1], None if is_direct else caller


def _intruder(facts: Facts) -> tuple[Thread, tuple[NativeFrame, NativeFrame | None]] | None:
    top = facts.native_run[0] if facts.native_run else None
    if not top or not roles.is_interpreter(top["library"], facts.report):
        return None
    for thread in facts.report["threads"]:
        frames = thread["frames"]
        is_running = frames and roles.is_interpreter(str(frames[0].get("library")), facts.report)
        if thread["holds_gil"] is False and not thread["crashed"] and is_running:
            call = _api_call(frames, facts)
            if call and call[0]["function"]:
                return thread, call
    return None


def during_shutdown(facts: Facts) -> Finding | None:
    if not is_own_doing(facts):
        return None
    exiting = exiting_thread(facts)
    ending = exiting or thread_inside(facts, ("Py_FinalizeEx",))
    said = facts.message and re.search(_SAYS_SHUTDOWN, facts.message)
    # Py_FinalizeEx first waits for threads and runs atexit functions, while all is still in place.
    if not (exiting or said or facts.report["python"].get("finalizing")):
        return None
    stage = "C exit handlers were running" if exiting else "the interpreter was shutting down"
    is_bystander = bool(ending and not ending["crashed"])
    call = _api_call(facts.frames, facts) if not facts.is_attached else None
    culprit = words.culprit(facts)
    daemon = _daemon_in(culprit["library"], facts) if culprit else None
    is_abort = facts.signal_name == "SIGABRT"
    if is_bystander or daemon or "daemon" in facts.message:
        advice = (
            "Stop and join threads before the program ends: daemon threads run on while all is torn down."
        )
    elif call:
        advice = (
            "The library must release Python objects from an `atexit` function, not from a static destructor."
        )
    elif said:
        advice = (
            "Close the library's objects before the program ends, in a `with` block or an `atexit` function."
        )
    elif culprit:
        advice = None  # Nothing ties the crash to the time at which it came.
    else:
        return None
    verb = "aborted" if is_abort else "crashed"
    return DURING_SHUTDOWN.finding(
        "high" if call or said or not advice else "medium",
        f"{words.code(culprit, facts)} {'used Python after it was gone,' if call else verb} while {stage}.",
        [
            words.said(facts),
            f"The crashed thread was still running while {words.thread(ending)} was ending the process."
            if ending and is_bystander
            else daemon and words.whereabouts(daemon, facts),
            None if is_abort else words.inside(facts),
            "The interpreter had begun to finalize." if facts.report["python"].get("finalizing") else None,
        ],
        f"{advice} As a stopgap, flush your files and end with `os._exit(0)`."
        if advice
        else words.next_step(facts),
        words.blamed(facts),
        "cause" if advice else "symptom",
    )


def _daemon_in(path: str | None, facts: Facts) -> Thread | None:
    """A Python thread that is still inside the library which is being torn down."""
    others = (
        each for each in facts.report["threads"] if not each["crashed"] and words.python_place(each["frames"])
    )
    return next((each for each in others if any(f.get("library") == path for f in each["frames"])), None)
