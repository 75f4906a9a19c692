"""Plots a filesystem's use so far and to come."""

from bisect import bisect_left

from sweeper._text import utc_stamp
from sweeper.commands.forecast.filesystems import Filesystem
from sweeper.commands.forecast.policy_forecast import DAY
from sweeper.terminal.screen import Screen
from sweeper.usage.figures import Use

_LEVELS = " ▁▂▃▄▅▆▇█"
_MARGIN = len("  100% │")
_WIDEST, _USUAL, _NARROWEST = 110, 80, 40
_DAYS_AHEAD, _FEWEST_DAYS = 90, 2


def show_plot(screen: Screen, filesystem: Filesystem, height: int) -> None:
    """Each column is a bar from empty to full. A rule marks today."""
    if not screen.fits(_NARROWEST):
        return
    width = min(screen.width or _USUAL, _WIDEST) - _MARGIN - 1
    full = filesystem.days_until_full
    ahead = _DAYS_AHEAD if full is None else max(full * 1.1, _FEWEST_DAYS)
    recorded = (filesystem.now - filesystem.past[0].time) / DAY if filesystem.past else 0
    behind = min(recorded, ahead)
    step = (behind + ahead) / width
    today = min(max(round(behind / step), 1), width // 2)
    used = [_used_then(filesystem, filesystem.now - (today - column) * step * DAY) for column in range(today)]
    used += [filesystem.used_in(column * step) for column in range(1, width - today + 1)]
    steps = len(_LEVELS) - 1
    levels = [max(round(min(each / filesystem.size, 1) * height * steps), 1) for each in used]
    for row in reversed(range(height)):
        bars = "".join(_LEVELS[min(max(level - row * steps, 0), steps)] for level in levels)
        label = "100%" if row == height - 1 else "0%" if row == 0 else ""
        screen.line(f"  {label:>4} │{bars[:today]}┊{bars[today:]}".rstrip())
    start, end = (utc_stamp(filesystem.now + columns * step * DAY)[:10] for columns in (-today, width - today))
    axis = f"{start if today > len(start) else '':<{today}}^ now"
    screen.line(" " * _MARGIN + axis + end.rjust(width + 1 - len(axis)))


def _used_then(filesystem: Filesystem, time: float) -> float:
    """Draws a straight line between the recorded figures."""
    uses = [*filesystem.past, Use(filesystem.now, filesystem.capacity.used)]
    if (after := bisect_left(uses, time, key=lambda each: each.time)) == 0:
        return uses[0].bytes
    first, second = uses[after - 1], uses[after]
    return first.bytes + (second.bytes - first.bytes) * (time - first.time) / (second.time - first.time)
