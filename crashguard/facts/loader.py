"""What is known of the dynamic loader's work."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass
class LoaderFacts:
    pass
