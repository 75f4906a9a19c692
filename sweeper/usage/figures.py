"""Earlier sizes of directories and filesystems. `top` and `footprint` add to them; `top` and `forecast` read them."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from sweeper.linux.mounts import mount_points
from sweeper.linux.trace import is_within
from sweeper.records.state_file import Count, Time

_HOUR = 3600
_READINGS_OF_A_PLACE = 2
_MOST_READINGS = 20
_MOST_USES = 400


@dataclass(frozen=True)
class Reading:
    """The sizes of some paths at one time."""

    time: Time
    sizes: dict[str, Count]
    top: str | None = None
    """A directory that was measured in full, if any."""
    floor: Count = 0
    """What lies in `top` and is not in `sizes` was at most this large."""

    def covers(self, path: str) -> bool:
        return self.top is not None and is_within(path, self.top)

    def growth(self, path: str, size: int) -> int | None:
        """Returns None if it cannot be told. For what was small or absent, it is a lower bound."""
        if path in self.sizes:
            return size - self.sizes[path]
        return size - self.floor if self.covers(path) and size > self.floor else None


@dataclass(frozen=True)
class Use:
    time: Time
    bytes: Count


@dataclass(frozen=True)
class Figures:
    """Each list is oldest first."""

    readings: list[Reading] = field(default_factory=list)
    filesystems: dict[str, list[Use]] = field(default_factory=dict)
    """By mount point."""

    def after(self, reading: Reading, used: Mapping[str, int]) -> "Figures":
        """Adds at most one figure an hour for a place, so that a second look does not wipe out the comparison."""
        now = reading.time
        same = [each for each in self.readings if each.top == reading.top and each.time <= now]
        if reading.sizes and not (same and now - same[-1].time < _HOUR):
            same = [*same, reading][-_READINGS_OF_A_PLACE:]
        others = [each for each in self.readings if each.top != reading.top]
        filesystems = dict(self.filesystems)
        for mount_point, size in used.items():
            uses = [each for each in filesystems.get(mount_point, []) if each.time <= now]
            if not uses or now - uses[-1].time >= _HOUR:
                filesystems[mount_point] = [*uses, Use(now, size)][-_MOST_USES:]
        return Figures(sorted([*others, *same], key=lambda each: each.time)[-_MOST_READINGS:], filesystems)

    def baseline(self, top: str, now: float) -> Reading | None:
        """Returns the reading to compare with: by preference one of all of `top`, and the latest an hour old."""
        related = [
            each
            for each in self.readings
            if each.time <= now and (each.covers(top) or any(is_within(path, top) for path in each.sizes))
        ]
        return max(related, key=lambda each: (each.covers(top), now - each.time >= _HOUR, each.time), default=None)


class Capacity(NamedTuple):
    """Of bytes or of inodes. All 0 where the filesystem reports none."""

    total: int
    used: int
    free: int
    """For an ordinary user."""

    @property
    def percent(self) -> int | None:
        """As df has it: what is reserved for root counts as neither used nor free."""
        return math.ceil(100 * self.used / (self.used + self.free)) if self.used + self.free > 0 else None

    def as_dict(self) -> dict[str, int | None]:
        return {**self._asdict(), "percent": self.percent}


def byte_capacity(space: os.statvfs_result) -> Capacity:
    blocks = space.f_blocks, space.f_blocks - space.f_bfree, space.f_bavail
    return Capacity(*(count * space.f_frsize for count in blocks))


def mount_point_of(path: str) -> str:
    """`path` must be resolved."""
    return max((point for point in mount_points() if is_within(path, point)), key=len, default="/")
