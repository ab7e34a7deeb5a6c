"""A signal that came from `kill`, and so from no fault."""

from __future__ import annotations

import re
from itertools import takewhile

from crashguard.diagnosis import crash_words as words
from crashguard.facts import Facts
from crashguard.report.code import layer_of, plain_name
from crashguard.report.findings import SENT_BY_PROCESS
from crashguard.report.types import Finding

MAX_COMMAND = 120

_SENDS = r"(?:__GI_)?_*(?:(?:t|tg)?kill|killpg|pthread_kill\w*|raise|gsignal|(?:pthread_)?sigqueue)$"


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
            + (f", with the command: {words.quote(sender.command, MAX_COMMAND)}" if sender.command else "."),
        ],
        "Find out why it was sent. Watchdogs, such as gunicorn's and systemd's, send SIGABRT to a process "
        "that does not answer in time: the stacks show what it was doing.",
    )


def _sent_by_itself(facts: Facts) -> Finding | None:
    # abort() raises its signal, and a handler may pass on a fault in the same way.
    is_abort = facts.signal_name == "SIGABRT" and facts.signal_code == "SI_TKILL"
    if is_abort or any((frame["function"] or "").startswith("<signal handler") for frame in facts.native_run):
        return None
    # `kill` may deliver to any thread, so the crashed one is the sender only if it is still in that call.
    inner = takewhile(lambda frame: layer_of(frame, facts.report) != "code", facts.native_run)
    is_sender = any(re.match(_SENDS, plain_name(frame["function"] or "")) for frame in inner)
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
