"""Cron expressions, with exactly the syntax and meaning of crontab(5)."""

import os
import re
from datetime import UTC, datetime, tzinfo
from functools import cache
from itertools import islice, pairwise

MANUAL = "manual"
_SPARE_SECONDS = 10
_SAMPLED_RUNS = 100
_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_MONTHS = {name: number for number, name in enumerate("jan feb mar apr may jun jul aug sep oct nov dec".split(), 1)}  # noqa: SIM905
_WEEKDAYS = {name: number for number, name in enumerate(["sun", "mon", "tue", "wed", "thu", "fri", "sat"])}
_FIELDS = {"minute": {}, "hour": {}, "day of month": {}, "month": _MONTHS, "day of week": _WEEKDAYS}
_HINT = 'write five cron fields like "15 3 * * *", a macro like "@daily", or "manual"'


def parse_schedule(value: object) -> str:
    """`MANUAL`, or five lower-case fields with single spaces between them, which every cron reads alike."""
    text = " ".join(value.lower().split()) if isinstance(value, str) else ""
    if text == MANUAL:
        return text
    text = _MACROS.get(text, text)
    fields = text.split()
    if len(fields) != len(_FIELDS):
        raise ValueError(f"{value!r} is not a schedule; {_HINT}")
    try:
        text = " ".join(_parse_field(field, *kind) for field, kind in zip(fields, _FIELDS.items(), strict=True))
    except ValueError as error:
        raise ValueError(f"{value!r} has {error}") from None

    from cronsim import CronSim, CronSimError

    try:
        next(CronSim(text, datetime(2000, 1, 1, tzinfo=UTC)))
    except CronSimError as error:
        raise ValueError(f"{value!r}: {str(error).lower()}; {_HINT}") from None
    except StopIteration:
        raise ValueError(f"{value!r} never comes due; {_HINT}") from None
    return text


def _parse_field(field: str, label: str, names: dict[str, int]) -> str:
    """Checks one field, and rewrites each range that ends on Sunday, such as `sat-sun` or `6-0`, to end on 7."""
    atom = "|".join(["[0-9]{1,2}", *names])
    terms = []
    for term in field.split(","):
        # cronsim also takes L, # and "5/10", which cron does not.
        match = re.fullmatch(rf"(?:\*|({atom})-({atom}))(/[0-9]{{1,2}})?|{atom}", term)
        if match is None:
            raise ValueError(f"a bad {label} field {field!r}; {_HINT}")
        first, last = (names[end] if end in names else int(end or 0) for end in match.group(1, 2))
        if first <= last:
            terms.append(term)
        elif names is _WEEKDAYS and last == 0:
            # cronie reads it so. cronsim refuses it, and Debian's cron takes it for no day at all.
            terms.append(f"{first}-7{match[3] or ''}")
        else:
            raise ValueError(f'the {label} range {term!r}, which runs backwards; split it in two, like "22-23,0-2"')
    return ",".join(terms)


@cache
def longest_delay(schedule: str, jitter: float) -> int:
    """Returns `jitter` in whole seconds, cut so that a run starts before the next is due. A timer would drop that."""
    if schedule == MANUAL:
        return 0

    from cronsim import CronSim

    times = islice(CronSim(schedule, datetime(2000, 1, 1, tzinfo=UTC)), _SAMPLED_RUNS)
    return int(min([jitter, *((later - due).total_seconds() - _SPARE_SECONDS for due, later in pairwise(times))]))


def next_run(schedule: str, after: float, zone: tzinfo | None = None) -> float | None:
    """The first due time later than `after`, in the host's zone by default. None for `MANUAL`."""
    if schedule == MANUAL:
        return None

    from cronsim import CronSim

    # In the autumn fold cronsim may answer with the first pass of an hour that is already over.
    due = CronSim(schedule, datetime.fromtimestamp(after, zone or host_zone()))
    return next((seconds for seconds in map(datetime.timestamp, due) if seconds > after), None)


def next_start(schedule: str, delay: int, after: float) -> float | None:
    """Like `next_run`, for runs that start `delay` seconds after their time."""
    due = next_run(schedule, after - delay)
    return None if due is None else due + delay


def host_zone() -> tzinfo:
    """The zone with its DST rules, which `datetime.astimezone()` flattens into a fixed offset."""
    from zoneinfo import ZoneInfo

    name = os.environ.get("TZ", "/etc/localtime").removeprefix(":")
    try:
        if not name.startswith("/"):
            return ZoneInfo(name)
        with open(name, "rb") as file:
            return ZoneInfo.from_file(file)
    except (OSError, KeyError, ValueError):
        return datetime.now().astimezone().tzinfo or UTC
