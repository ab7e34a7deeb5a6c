"""A sanitizer's verdict, in the terms of our own findings."""

from crashguard.diagnosis import crash_words as words
from crashguard.facts import Facts
from crashguard.report import findings, roles
from crashguard.report.types import Finding, Level

_BOUNDS = (
    "Check the index, length or shape that this call is given against the size of the {}. "
    "If they are right, the bug is in the function that made the access."
)
_OUTLIVED = "Do not keep a pointer to a local variable beyond its block: copy the value, or allocate it."
_PAIR = "Release a block as it was allocated: malloc with free, new with delete, and new[] with delete[]."
_SMALLER = "Check the size that this call asks for: it may be negative, or the product of an overflow."
_ON_STACK = findings.SMASHED_STACK, _BOUNDS.format("array")
_VERDICTS = {
    "heap-buffer-overflow": (findings.HEAP_OVERFLOW, _BOUNDS.format("block")),
    "container-overflow": (findings.HEAP_OVERFLOW, _BOUNDS.format("container")),
    "global-buffer-overflow": (findings.INVALID_ADDRESS, _BOUNDS.format("array")),
    "stack-buffer-overflow": _ON_STACK,
    "stack-buffer-underflow": _ON_STACK,
    "dynamic-stack-buffer-overflow": _ON_STACK,
    "heap-use-after-free": (
        findings.USE_AFTER_FREE,
        "Keep the block's owner alive for as long as the pointer is in use. "
        "In Python, hold a reference to the array or buffer, and do not resize it.",
    ),
    "stack-use-after-return": (findings.USE_AFTER_FREE, _OUTLIVED),
    "stack-use-after-scope": (findings.USE_AFTER_FREE, _OUTLIVED),
    "double-free": (
        findings.INVALID_FREE,
        "Two owners each take the block for their own. Let only one of them free it.",
    ),
    "bad-free": (findings.INVALID_FREE, "Free only the very pointer that the allocator returned."),
    "alloc-dealloc-mismatch": (findings.INVALID_FREE, _PAIR),
    "new-delete-type-mismatch": (
        findings.INVALID_FREE,
        "Delete the object as the type that it was made as, or give its base class a virtual destructor.",
    ),
    "allocation-size-too-big": (findings.OUT_OF_MEMORY, _SMALLER),
    "calloc-overflow": (findings.OUT_OF_MEMORY, _SMALLER),
    "out-of-memory": (findings.OUT_OF_MEMORY, _SMALLER),
    "data race": (findings.CONCURRENT_USE, "Put one lock around both accesses that its report shows."),
}
_UNSEEN = (
    "Its verdict went to standard error. A report has it with `2>errors.log` or `crashguard run --watch`."
)


def sanitizer_verdict(facts: Facts) -> Finding | None:
    verdict = facts.sanitizer
    if not verdict or facts.signal_name not in (None, "SIGABRT"):
        return None  # It only caught the signal, of which the other rules know more.
    frame = words.culprit(facts)
    who = words.code(frame, facts, "native code", opens=False)
    level: Level = "cause"
    evidence = [*verdict.details]
    if verdict.error in _VERDICTS:
        kind, advice = _VERDICTS[verdict.error]
        summary = f"{verdict.tool} found {verdict.error} in {who}."
    elif verdict.tool == "UndefinedBehaviorSanitizer":
        kind, evidence = findings.ASSERTION_FAILED, []
        summary = words.sentence(f"{verdict.tool} stopped {who}: {words.quote(verdict.error)}")
        advice = f"Rule that case out in the code at {verdict.details[0]}."
    else:
        kind, level, advice = findings.ASSERTION_FAILED, "symptom", "Read the sanitizer's own report."
        summary = f"{verdict.tool or 'A sanitizer'} stopped {who}{verdict.error and f': {verdict.error}'}."
        evidence += [] if verdict.tool else [_UNSEEN]
    if verdict.access:
        evidence.insert(
            0, f"It was a {verdict.access}{f', by {verdict.through}' if verdict.through else ''}."
        )
    # Whether the last use or the first free is the mistake, the evidence cannot tell.
    freers = (
        roles.responsible_frame(frames, facts.report) for title, frames in verdict.stacks if "Freed" in title
    )
    blamed = dict.fromkeys(each["library"] for each in (frame, *freers) if each)
    found = kind.finding("high", summary, evidence, advice, blamed, level)
    if verdict.stacks:
        found["stacks"] = [{"title": title, "frames": frames} for title, frames in verdict.stacks]
    return found
