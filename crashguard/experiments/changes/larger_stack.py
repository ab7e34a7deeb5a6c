"""Give the thread a larger stack, which also shows whether its recursion has an end."""

import resource
import sys

from crashguard.experiments.change import BLIND, CONFIRMS, Change, Verdict
from crashguard.experiments.clues import Clues
from crashguard.experiments.hiding import cures
from crashguard.experiments.lab import Lab
from crashguard.facts import Facts
from crashguard.report.code import is_main
from crashguard.report.findings import STACK_OVERFLOW
from crashguard.report.types import Cure
from crashguard.report.words import byte_size

_SIZES = (64 << 20, 512 << 20) if sys.maxsize > 1 << 32 else (32 << 20, 128 << 20)
_CODE = """
import _thread
_thread.stack_size({size})
_thread.stack_size = lambda size=0: {size}
trial.when_imported("threading", lambda threading: setattr(threading, "stack_size", _thread.stack_size))
"""


def rank(lab: Lab) -> int | None:
    clues, facts = lab.clues, Facts(lab.clues.report)
    if clues.suggests(STACK_OVERFLOW):
        return CONFIRMS
    # A large frame may leap over the guard page, and an overflow may leave no room for a handler.
    pointer, address = facts.registers.get("rsp") or facts.registers.get("sp"), facts.fault_address
    is_near = abs(pointer - address) < _SIZES[0] if pointer and address else not clues.frames
    return BLIND if facts.signal_name == "SIGSEGV" and is_near and not clues.cause else None


def run(lab: Lab) -> Verdict | None:
    soft, hard = (each if each >= 0 else _SIZES[-1] for each in resource.getrlimit(resource.RLIMIT_STACK))
    for size in sorted({min(each, hard) for each in _SIZES}):
        change, cure = _enlarged(size, lab)
        if change.stack_bytes and size <= soft < _SIZES[-1]:
            continue
        if cures(lab, change):
            summary = "The stack is too small for this program."
            found = lab.confirmed(STACK_OVERFLOW, change, STACK_OVERFLOW.finding("high", summary, [], None))
            found["evidence"].insert(1, f"So its need has an end: {byte_size(size)} is enough.")
            found["advice"] = "Give it a larger stack, or make the data less deep."
            return Verdict(found, cure)
        last = lab.arm(change).runs[-1]
        if not (last.report and Clues(last.report).finding(STACK_OVERFLOW)):
            return (
                _endless(lab, "Python itself stopped it with a RecursionError")
                if "RecursionError" in last.output
                else None
            )
        if size == _SIZES[-1]:
            return _endless(lab, f"It overflows a stack of {byte_size(size)} too")
    return None


def _endless(lab: Lab, sign: str) -> Verdict | None:
    if not (found := lab.clues.finding(STACK_OVERFLOW)):
        return None
    found["evidence"].insert(0, f"{sign}, so the recursion probably has no end.")
    found["advice"] = "Look for a cycle in the data or a missing base case. A larger stack does not help."
    return Verdict(found)


def _enlarged(size: int, lab: Lab) -> tuple[Change, Cure]:
    clues, typed = lab.clues, lab.runner.typed
    label = f"a stack of {byte_size(size)}"
    summary = f"Give it {label}."
    if clues.thread and not is_main(clues.thread, clues.report):
        if clues.thread in clues.python_threads:
            cure: Cure = {
                "summary": f"{summary} Before the thread starts:",
                "command": f"threading.stack_size({size})",
            }
            return Change(label, code=_CODE.format(size=size)), cure
        for pool, name, value in (
            (r"\blib[gi]?omp", "OMP_STACKSIZE", f"{size >> 10}K"),
            ("std::sys", "RUST_MIN_STACK", str(size)),
        ):
            if clues.is_inside(pool):
                return Change(label, {name: value}), {
                    "summary": summary,
                    "command": f"{name}={value} {typed}",
                }
    return Change(label, stack_bytes=size), {
        "summary": summary,
        "command": f"ulimit -s {size >> 10} && {typed}",
    }
