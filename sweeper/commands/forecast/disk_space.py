"""Checks whether what the policies will keep fits on their filesystems."""

import math
import os
from collections.abc import Sequence

from sweeper._text import escape, human_size, human_span
from sweeper.commands.forecast.policy_forecast import DAY, Forecast, Growth
from sweeper.errors import cause
from sweeper.linux.mounts import space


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
