"""What part a process plays in a larger job."""

from __future__ import annotations

from crashguard.collect.scene import Scene

_VARIABLES = {
    "PYTEST_XDIST_WORKER": "xdist worker {}",
    "RANK": "rank {}",
    "OMPI_COMM_WORLD_RANK": "MPI rank {}",
    "PMI_RANK": "MPI rank {}",
    "SLURM_PROCID": "Slurm task {}",
}


def role_of(command: list[str], scene: Scene) -> str | None:
    named = (
        words.format(scene.variables[name]) for name, words in _VARIABLES.items() if scene.variables.get(name)
    )
    return next(named, None)
