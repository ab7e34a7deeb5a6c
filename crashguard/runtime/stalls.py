"""`run --hang` and `run --dump-on`. They reach each Python process through variables."""

import os

from crashguard.runtime import live, settings

_HANG, _DUMP_ON = "CRASHGUARD_HANG", "CRASHGUARD_DUMP_ON"
_UNUSABLE = "KILL STOP TSTP TTIN TTOU SEGV BUS ABRT IOT ILL FPE TRAP SYS"


def variables_for(hang: str | None, dump_on: str | None) -> dict[str, str]:
    """Raises ValueError for a wrong value."""
    variables = {}
    if hang is not None:
        variables[_HANG] = str(settings.seconds_in("--hang", hang))
    if dump_on is not None:
        variables[_DUMP_ON] = ",".join(map(str, _signals_in("--dump-on", dump_on)))
    return variables


def watch_as_variables_say() -> None:
    for variable, act in ((_DUMP_ON, _dump_on), (_HANG, _watch_for_hangs)):
        try:
            if text := os.environ.get(variable):
                act(text)
        except ValueError as error:
            settings.warn(f"{error}, so it is ignored")


def _dump_on(text: str) -> None:
    for number in _signals_in(_DUMP_ON, text):
        live.dump_on(number)


def _watch_for_hangs(text: str) -> None:
    seconds = settings.seconds_in(_HANG, text)

    def resume_after_fork() -> None:
        if live.is_watching_python_threads():
            live.watch_python_threads(seconds)

    live.watch_python_threads(seconds)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=resume_after_fork)


def _signals_in(option: str, text: str) -> list[int]:
    import _signal  # type: ignore[import-not-found, unused-ignore]

    unusable = [getattr(_signal, f"SIG{name}", 0) for name in _UNUSABLE.split()]
    numbers = []
    for word in text.split(","):
        name = word.strip().upper().removeprefix("SIG")
        number = int(name) if name.isdecimal() else getattr(_signal, f"SIG{name}", 0) if name.isalnum() else 0
        if number not in _signal.valid_signals():
            raise ValueError(f"{option} takes signals such as TERM,USR1, and {word!r} is not one")
        if number in unusable:
            raise ValueError(f"{option} cannot take {word!r}, which stops or crashes a process")
        numbers.append(number)
    return numbers
