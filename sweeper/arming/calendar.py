"""Translates cron expressions into systemd's calendar events."""

from collections.abc import Iterable
from datetime import datetime, timedelta, tzinfo

from cronsim import CronSim

_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_STEP_SECONDS = 1800
_YEAR_SECONDS = 366 * 86400


def on_calendar(schedule: str) -> list[str]:
    """Two events where cron fires on either day field: systemd requires both, but fires on any event."""
    cron = CronSim(schedule, datetime(2000, 1, 1))
    time = f"{_field(cron.hours, 24)}:{_field(cron.minutes, 60)}:00"
    months, days = _field(cron.months, 12), _field(cron.days, 31)
    numbers = sorted({(day - 1) % 7 for day in cron.weekdays if isinstance(day, int)})
    weekdays = "" if len(numbers) == 7 else ",".join(_WEEKDAYS[number] for number in numbers) + " "
    if cron.day_and:
        return [f"{weekdays}*-{months}-{days} {time}"]
    return [f"*-{months}-{days} {time}", f"{weekdays}*-{months}-* {time}"]


def skipped_by_timer(schedule: str, now: float, zone: tzinfo) -> datetime | None:
    """A due time within a year that the start of DST leaves out. Cron makes that run up; a timer does not."""
    if any(field.startswith("*") for field in schedule.split()[:2]):  # cron leaves these out too
        return None
    for moment in range(int(now) // _STEP_SECONDS * _STEP_SECONDS, int(now) + _YEAR_SECONDS, _STEP_SECONDS):
        expected = datetime.fromtimestamp(moment, zone).replace(tzinfo=None) + timedelta(seconds=_STEP_SECONDS)
        shown = datetime.fromtimestamp(moment + _STEP_SECONDS, zone).replace(tzinfo=None)
        if shown > expected and (due := next(CronSim(schedule, expected - timedelta(seconds=1)), shown)) < shown:
            return due
    return None


def _field(values: Iterable[object], size: int) -> str:
    numbers = sorted(value for value in values if isinstance(value, int))
    return "*" if len(numbers) == size else ",".join(f"{number:02}" for number in numbers)
