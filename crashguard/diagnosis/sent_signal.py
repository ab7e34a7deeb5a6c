"""A signal that came from `kill`, and so from no fault."""

from __future__ import annotations

from crashguard.diagnosis import crash_words as words
from crashguard.facts import Facts
from crashguard.report.findings import SENT_BY_PROCESS
from crashguard.report.types import Finding

MAX_COMMAND = 120


def sent_by_process(facts: Facts) -> Finding | None:
    sender, process, name = facts.sender, facts.report["process"], facts.signal_name
    if sender is None or facts.report["kind"] != "crash":
        return None
    if sender.pid == process.get("pid"):
        return _sent_by_itself(facts)
    parent = process.get("parent")
    who = f"process {sender.pid}" if sender.pid else "a process outside this container"
    if parent and parent["pid"] == sender.pid:
        who = f"its parent, {who}"
    return SENT_BY_PROCESS.finding(
        "high",
        f"{name} was sent by {who}. Nothing faulted here.",
        [
            f"The sender ran as user {sender.uid}"
            + (
                f", with the command: {words.clipped(sender.command, MAX_COMMAND)}" if sender.command else "."
            ),
        ],
        "Find out why it was sent. Watchdogs, such as gunicorn's and systemd's, send SIGABRT to a process "
        "that does not answer in time: the stacks show what it was doing.",
    )


def _sent_by_itself(facts: Facts) -> Finding | None:
    names = [frame["function"] or "" for frame in facts.native_run]
    # abort() raises its signal, and a handler may pass on a fault in the same way.
    is_abort = facts.signal_name == "SIGABRT" and facts.signal_code == "SI_TKILL"
    if is_abort or any(name.startswith("<signal handler") for name in names):
        return None
    is_sender = any("kill" in name or name in ("raise", "sigqueue") for name in names[:3])
    frame = words.culprit(facts) if is_sender else None
    place = words.python_place(facts.frames) if is_sender else None
    return SENT_BY_PROCESS.finding(
        "high",
        f"The process sent {facts.signal_name} to itself. No instruction faulted.",
        [
            f"The signal's code is {facts.signal_code}.",
            f"{words.code(frame, facts)} sent it." if frame else place and f"The call at {place} sent it.",
        ],
        "Read what the program printed last: a library that raises a signal has mostly said why.",
    )
