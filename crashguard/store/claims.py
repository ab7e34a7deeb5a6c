"""Which reports have been shown to a user, so that each is shown once."""

import os
from pathlib import Path

_CLAIMS = ".shown"


def is_claimed(path: Path) -> bool:
    return (path.parent / _CLAIMS / path.stem).exists()


def claim(path: Path) -> bool:
    """Whether this process is the first to pass the report on. Where that cannot be noted, each is."""
    claims = path.parent / _CLAIMS
    try:
        claims.mkdir(exist_ok=True)
        (claims / path.stem).touch(exist_ok=False)
        for name in os.listdir(claims):
            if not path.with_stem(name).exists():
                (claims / name).unlink(missing_ok=True)
    except OSError as error:
        return not isinstance(error, FileExistsError)
    return True
