"""Readings of the host's clocks, and a jump between two of them."""

from dataclasses import dataclass
from typing import NamedTuple

from sweeper.core.edit import Difference


class ClockReading(NamedTuple):
    wall: float
    uptime: float
    """Seconds since the boot, suspend included. Nobody can set this clock."""
    boot_id: str
    doubted_at: float = 0.0
    """The wall clock at the latest run that found it far ahead of this reading, or 0."""


@dataclass
class ClockJump(Difference):
    """Its counts are of what only the jump makes due."""

    seconds: float
    """How far the wall clock is ahead of the time that is trusted. Negative if it is behind."""
    evidence: str
