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
from sweeper.linux.mounts import disk_of, space
from sweeper.usage.figures import Capacity, Figures, Use, byte_capacity, mount_point_of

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
    growth: list[Growth] = field(default_factory=list)
    has_min_free: bool = False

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


def filesystems_of(forecasts: Sequence[Forecast], figures: Figures, now: float) -> list[Filesystem]:
    """Returns those that hold a root and report a size, the first to fill first."""
    by_device: dict[int, Filesystem] = {}
    by_disk: dict[int, Filesystem] = {}

    def filesystem_of(directory: str) -> Filesystem:
        if (device := os.stat(directory).st_dev) not in by_device:
            point = mount_point_of(directory)
            past = [each for each in figures.filesystems.get(point, []) if each.time < now]
            found = Filesystem(point, byte_capacity(os.statvfs(directory)), now, past)
            by_device[device] = by_disk.setdefault(disk_of(directory), found)
        return by_device[device]

    for forecast in forecasts:
        has_min_free = forecast.preview.policy.min_free is not None
        for directory, size in forecast.sizes.items():
            with suppress(OSError):  # the policy has a warning for it
                filesystem = filesystem_of(directory)
                filesystem.covered += size + forecast.trash.bytes / len(forecast.sizes)
                filesystem.has_min_free |= has_min_free
        for growth in forecast.growth:
            # What only min_free bounds gives way, and a backlog that no schedule sweeps stays.
            gives_way = has_min_free and math.isinf(growth.bytes)
            if gives_way or (growth.bytes < 0 and not forecast.is_scheduled):
                growth = growth._replace(bytes=0)
            with suppress(OSError):
                filesystem_of(growth.directory).growth.append(growth)
    sized = (each for each in by_disk.values() if each.size)
    return sorted(sized, key=lambda each: math.inf if each.days_until_full is None else each.days_until_full)


def warn_of_full_disks(forecasts: Sequence[Forecast]) -> None:
    """Adds a warning to each forecast that will not fit. Policies on one filesystem share its free space."""
    filesystems: dict[tuple[int, float], list[tuple[Forecast, Growth]]] = {}
    free: dict[int, float] = {}
    for forecast in forecasts:
        for growth in forecast.growth:
            try:
                device = os.stat(growth.directory).st_dev
                free.setdefault(device, space(growth.directory).free)
            except OSError as error:
                forecast.warn(f"cannot tell the free space of {escape(growth.directory)} ({cause(error)})")
                continue
            if math.isinf(free[device]):
                forecast.warn(f"cannot tell the free space of {escape(growth.directory)} (it reports no size)")
                continue
            # A policy that only min_free bounds is meant to use all the room there is.
            if math.isfinite(growth.bytes) or not _has_min_free(forecast):
                filesystems.setdefault((device, free[device]), []).append((forecast, growth))
    for (_, room), members in filesystems.items():
        needed = sum(growth.bytes for _, growth in members)
        growing = [(forecast, growth) for forecast, growth in members if growth.bytes > 0]
        if needed > room:
            _warn(growing, needed, room)


def _warn(growing: Sequence[tuple[Forecast, Growth]], needed: float, room: float) -> None:
    names = list(dict.fromkeys(forecast.preview.name for forecast, _ in growing))
    who = f"{', '.join(names)} together need" if len(names) > 1 else "it needs"
    amount = f"{human_size(needed)} more" if math.isfinite(needed) else "ever more"
    soonest = human_span(room / sum(growth.per_day for _, growth in growing) * DAY)
    for forecast, _ in growing:
        end = "min_free will take items early" if _has_min_free(forecast) else f"it could be full in {soonest}"
        forecast.disk_warning = (
            f"the steady size will not fit the disk: {who} {amount}, and the filesystem of "
            f"{escape(growing[0][1].directory)} has {human_size(room)} free; {end}. Keep less, or add space"
        )
        forecast.warn(forecast.disk_warning)


def _has_min_free(forecast: Forecast) -> bool:
    return forecast.preview.policy.min_free is not None
