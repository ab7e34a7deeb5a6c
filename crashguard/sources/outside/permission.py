"""Why a process may not be read, and what would work (ptrace(2), "Ptrace access mode checking")."""

from __future__ import annotations

import os
import shlex
import sys
from typing import NamedTuple

from crashguard.sources.outside.tasks import field_of
from crashguard.target.procfs import read_text

_CAP_SYS_PTRACE = 1 << 19


class Party(NamedTuple):
    """The credentials in a status file."""

    users: set[int]  # Real, effective and saved.
    groups: set[int]
    capabilities: int  # Effective.
    bound: int  # Those that it could get, as through sudo.

    @classmethod
    def of(cls, status: str) -> Party:
        users, groups = (set(map(int, field_of(status, name)[:3])) for name in ("Uid", "Gid"))
        effective, bound = (int([*field_of(status, name), "0"][0], 16) for name in ("CapEff", "CapBnd"))
        return cls(users, groups, effective, bound)


def why_refused(pid: int, words: list[str]) -> str:
    """`words` are the arguments of the command that was refused."""
    us, it = (Party.of(read_text(f"/proc/{each}/status")) for each in ("self", pid))
    scope = int(read_text("/proc/sys/kernel/yama/ptrace_scope") or 0)
    command = shlex.join([os.path.abspath(sys.executable), "-m", "crashguard", *words])
    return f"process {pid} cannot be read: {refusal(us, it, scope, command)}"


def refusal(us: Party, it: Party, yama_scope: int, command: str) -> str:
    if yama_scope >= 3:
        return (
            "Yama's ptrace_scope is 3, which forbids that to everyone until the next boot. "
            "Start the program with: crashguard run --dump-on USR1 PROGRAM, and send it that signal"
        )
    if us.capabilities & _CAP_SYS_PTRACE:
        return (
            "it is outside this user namespace, or a security module such as SELinux or AppArmor forbids it. "
            f"On the host, run: sudo {command}"
        )
    if it.users != us.users or it.groups != us.groups:
        obstacle = f"it runs as {_owner(it)}, and you are {_owner(us)}"
    elif yama_scope:
        who = "only a process's ancestors" if yama_scope == 1 else "only an administrator"
        obstacle = f"Yama's ptrace_scope is {yama_scope}, which lets {who} read it"
    else:
        obstacle = "it is not dumpable, as after a change of user, or has capabilities that you lack"
    if us.bound & _CAP_SYS_PTRACE:
        return f"{obstacle}. Run: sudo {command}"
    return (
        f"{obstacle}, and this container lacks the capability SYS_PTRACE. "
        f"From the host, run: docker exec --privileged --user root {os.uname().nodename} {command} "
        "(in Kubernetes, add SYS_PTRACE to securityContext.capabilities)"
    )


def _owner(party: Party) -> str:
    return f"uid {'/'.join(map(str, sorted(party.users)))}, gid {'/'.join(map(str, sorted(party.groups)))}"
