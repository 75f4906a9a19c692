"""How full each filesystem will be, and whether what the policies will keep fits on it."""

import math
import os
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from statistics import linear_regression
from typing import Any

from sweeper._text import escape, human_size, human_span, utc_stamp
from sweeper.commands.forecast.policy_forecast import DAY, HORIZON_DAYS, Forecast, Growth
from sweeper.errors import cause
from sweeper.linux.mounts import disk_of
from sweeper.usage.state import Capacity, Figures, Use, byte_capacity, mount_point_of

_SHORTEST_RECORD = DAY / 2
_LONGEST_RECORD = 30 * DAY
"""Older figures are plotted, but say little about today's pace."""


@dataclass
class Filesystem:
    mount_point: str
    capacity: Capacity
    now: float
    past: list[Use]
    covered: float = 0
    """The bytes of the policies' items and trash."""
    growing: list[tuple[Forecast, Growth]] = field(default_factory=list)
    has_min_free: bool = False

    @cached_property
    def growth(self) -> list[Growth]:
        """What only `min_free` bounds gives way, and a backlog that no schedule sweeps stays."""
        found = []
        for forecast, each in self.growing:
            is_idle = _gives_way(forecast, each) or (each.bytes < 0 and not forecast.is_scheduled)
            found.append(each._replace(bytes=0) if is_idle else each)
        return found

    def warn_if_too_small(self) -> None:
        """Warns each forecast that will not fit. The policies on one filesystem share its free space."""
        members = [(forecast, each) for forecast, each in self.growing if not _gives_way(forecast, each)]
        needed, room = sum(each.bytes for _, each in members), self.capacity.free
        if needed <= room:
            return
        growing = [(forecast, each) for forecast, each in members if each.bytes > 0]
        names = list(dict.fromkeys(forecast.preview.name for forecast, _ in growing))
        who = f"{', '.join(names)} together need" if len(names) > 1 else "it needs"
        amount = f"{human_size(needed)} more" if math.isfinite(needed) else "ever more"
        soonest = human_span(room / sum(each.per_day for _, each in growing) * DAY)
        for forecast, _ in growing:
            end = "min_free will take items early" if forecast.policy.min_free else f"it could be full in {soonest}"
            forecast.disk_warning = (
                f"the steady size will not fit the disk: {who} {amount}, and the filesystem of "
                f"{escape(growing[0][1].directory)} has {human_size(room)} free; {end}. Keep less, or add space"
            )
            forecast.warn(forecast.disk_warning)

    @property
    def size(self) -> int:
        """What an ordinary user can fill."""
        return self.capacity.used + self.capacity.free

    @property
    def other(self) -> float:
        return max(self.capacity.used - self.covered, 0)

    @cached_property
    def other_per_day(self) -> float | None:
        """The pace of the recorded use, less that of the policies that are still filling up. None if unknown."""
        recent = [each for each in self.past if self.now - each.time <= _LONGEST_RECORD]
        if not recent or self.now - recent[0].time < _SHORTEST_RECORD:
            recent = self.past[-len(recent) - 1 :]
        if not recent or self.now - recent[0].time < _SHORTEST_RECORD:
            return None
        days = [*((each.time - self.now) / DAY for each in recent), 0]
        pace = linear_regression(days, [*(each.bytes for each in recent), self.capacity.used]).slope
        return max(pace - sum(each.per_day for each in self.growth if each.is_filling_up), 0)

    def used_in(self, days: float) -> float:
        """A backlog counts as gone after a day."""
        change = sum(min(each.bytes, each.per_day * days) for each in self.growth if each.bytes > 0 or days > 1)
        return max(self.capacity.used + change + (self.other_per_day or 0) * days, 0)

    @cached_property
    def days_until_full(self) -> float | None:
        """None if that is over a year away."""
        # Use only rises within the first day, and again after it.
        for hours in (range(25), range(25, 24 * HORIZON_DAYS[-1] + 1)):
            if (found := bisect_left(hours, True, key=lambda hour: self.used_in(hour / 24) >= self.size)) < len(hours):
                return hours[found] / 24
        return None

    def as_dict(self) -> dict[str, Any]:
        days, pace = self.days_until_full, self.other_per_day
        return {
            "mount_point": escape(self.mount_point),
            "bytes": self.capacity.as_dict(),
            "uncovered_bytes": round(self.other),
            "uncovered_bytes_per_day": None if pace is None else round(pace),
            "full": None if days is None else utc_stamp(self.now + days * DAY),
        }


def _gives_way(forecast: Forecast, growth: Growth) -> bool:
    """A policy that only `min_free` bounds is meant to use all the room there is."""
    return math.isinf(growth.bytes) and bool(forecast.policy.min_free)


def filesystems_of(forecasts: Sequence[Forecast], figures: Figures, now: float) -> list[Filesystem]:
    """Returns those that hold a root and report a size, the first to fill first. Adds warnings to the forecasts."""
    by_device: dict[int, Filesystem] = {}
    by_disk: dict[int, Filesystem] = {}

    def filesystem_of(directory: str) -> Filesystem:
        if (device := os.stat(directory).st_dev) not in by_device:
            point = mount_point_of(directory)
            past = [each for each in figures.filesystems.get(point, []) if each.time < now]
            found = Filesystem(point, byte_capacity(os.statvfs(directory)), now, past)
            by_device[device] = by_disk.setdefault(disk_of(directory), found)
        if not by_device[device].capacity.total:
            raise OSError("it reports no size")
        return by_device[device]

    for forecast in forecasts:
        for directory, size in forecast.sizes.items():
            with suppress(OSError):  # it matters only if the policy grows
                filesystem = filesystem_of(directory)
                filesystem.covered += size + forecast.trash.bytes / len(forecast.sizes)
                filesystem.has_min_free |= bool(forecast.policy.min_free)
        for growth in forecast.growth:
            try:
                filesystem_of(growth.directory).growing.append((forecast, growth))
            except OSError as error:
                forecast.warn(f"cannot tell the free space of {escape(growth.directory)} ({cause(error)})")
    sized = [each for each in by_disk.values() if each.size]
    for filesystem in sized:
        filesystem.warn_if_too_small()
    return sorted(sized, key=lambda each: math.inf if each.days_until_full is None else each.days_until_full)
