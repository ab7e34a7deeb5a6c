"""What the guarded heap knows of a bad access."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass
class GuardFacts:
    pass
