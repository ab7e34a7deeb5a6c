"""A file that is there, but that the loader cannot or may not load."""

from __future__ import annotations

from os.path import basename

from crashguard.diagnosis import loader_words as words
from crashguard.facts import Facts
from crashguard.facts.loader import Flaw, LoadFailure
from crashguard.facts.symptoms import soft_limit
from crashguard.report.findings import LOAD_REFUSED, OUT_OF_MEMORY, WRONG_ARCHITECTURE
from crashguard.report.types import Finding

_REBUILD = "Install or build it for this machine. An environment cannot be copied from one of another kind."
_ADVICE = {
    "cpu": _REBUILD,
    "system": _REBUILD,
    "libc": "Install a build for this C library: manylinux wheels are for glibc, musllinux wheels for musl.",
    "lfs": "Run `git lfs pull` in that repository.",
    "link": "Make the link again with `ln -sf`. Zip archives and some checkouts turn links into text files.",
    "script": "Load the versioned name that the script mentions. Only the linker reads such a file.",
    "other": "Load a shared library in its place, which is built with `-shared -fPIC`.",
}


def wrong_architecture(facts: Facts) -> Finding | None:
    failure = words.load_failure(facts)
    if failure and (flaw := failure.flaw):
        misleads = failure.error.kind == "not-found" and basename(failure.error.library) == basename(
            flaw.path
        )
        evidence = [
            f"The file is {words.full(flaw.path, facts)}.",
            words.chain(failure, facts) if flaw.path not in failure.needed_by else None,
            f"The loader said: {failure.error.text}",
            "It passes over a file for another machine as if that were not there." if misleads else None,
            *words.copies("A sound copy lies at", failure.remedies, facts),
        ]
        summary = f"{basename(flaw.path)} {flaw.text}."
        return WRONG_ARCHITECTURE.finding("high", summary, evidence, flaw_advice(flaw, facts), [flaw.path])
    if failure and failure.error.kind == "bad-file":
        error = failure.error
        return WRONG_ARCHITECTURE.finding(
            "high",
            f"{basename(error.library)} is not a library that this machine can load: {error.reason}.",
            [f"The loader said: {error.text}", words.chain(failure, facts)],
            f"{words.reinstall(error.library, facts)} for this machine.{words.look_closer(failure)}",
            [failure.path or error.library],
        )
    return None


def cut_while_loading(facts: Facts) -> Finding | None:
    flaw = facts.loader.cut_file
    if flaw is None or flaw.kind != "cut":
        return None
    return WRONG_ARCHITECTURE.finding(
        "high",
        f"{basename(flaw.path)} {flaw.text}.",
        [f"The loader mapped {words.full(flaw.path, facts)}, and faulted on a part that the file lacks."],
        flaw_advice(flaw, facts),
        [flaw.path],
    )


def flaw_advice(flaw: Flaw, facts: Facts) -> str:
    if flaw.kind == "cut":
        return f"{words.reinstall(flaw.path, facts)}, and check that the disk is not full."
    return _ADVICE[flaw.kind]


def load_refused(facts: Facts) -> Finding | None:
    failure = words.load_failure(facts)
    if not failure or failure.error.kind != "refused":
        return None
    path = failure.path or failure.error.library
    address_space = soft_limit(facts, "RLIMIT_AS")
    evidence = [f"The loader said: {failure.error.text}", words.chain(failure, facts)]
    if address_space and " map " in failure.error.reason and not failure.on_noexec_mount:
        summary = f"{basename(path)} did not fit in an address space limited to {address_space >> 20:,} MB."
        return OUT_OF_MEMORY.finding("medium", summary, evidence, "Raise the limit of `ulimit -v`.")
    reason, advice = _refusal(failure, path)
    summary = f"The system would not load {words.short(path, facts)}: {reason}."
    is_explained = reason != failure.error.reason  # Otherwise the loader's words are all that is known.
    return LOAD_REFUSED.finding("high", summary, evidence, advice, level=None if is_explained else "symptom")


def _refusal(failure: LoadFailure, path: str) -> tuple[str, str | None]:
    import shlex

    reason = failure.error.reason
    if failure.on_noexec_mount:
        return "its file system is mounted noexec", "Move it to a file system that allows programs to run."
    if "executable stack" in reason:
        command = f"patchelf --clear-execstack {shlex.quote(path)}"
        return "it asks for an executable stack", f"Upgrade it. If it has no need of one, run `{command}`."
    if "open shared object file: Permission denied" in reason:
        return "this user may not read it", "Make the file, and each folder above it, readable for this user."
    if "Too many open files" in reason:
        return "no file descriptors were left", "Close files, or raise the limit of `ulimit -n`."
    if " map " in reason:
        return reason, "Check for a file system mounted noexec, a security policy, and a limit on memory."
    return reason, None
