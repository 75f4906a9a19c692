"""`producer-stopped`: items came at a steady pace and then ceased. Ages count from the newest, so that some remain."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, tzinfo
from itertools import islice, pairwise
from statistics import median_low
from typing import NamedTuple

from sweeper._text import human_span
from sweeper.core.decision import Reason
from sweeper.core.doubts.evidence import Doubt, Evidence
from sweeper.core.items import Items
from sweeper.core.problem import Problem

_DAY = 86400.0
_RECENT = 500
_FEWEST_GAPS = 4
_MOST_STRAYS = 3
_FEW = 50
_WEEKEND = {5, 6}
_SHORTEST_HISTORY = 3 * 3600  # less is one burst, such as an archive being unpacked


class _Pause(NamedTuple):
    """The next item of a steady series is late."""

    pace: float
    is_well_overdue: bool
    since: float
    """The time of the oldest item that is needed to see the pace."""


def doubt(evidence: Evidence) -> Doubt | None:
    policy, items, as_judged, series = evidence.policy, evidence.items, evidence.as_judged, evidence.series
    if policy.min_keep is not None or policy.expect_every or not (max_age := policy.max_age) or not evidence.takes_any:
        return None
    if len(series.members) <= _FEWEST_GAPS or evidence.is_huge:
        return None
    heads = (*series.valid, *series.uncounted)
    if (found := _doubt_by(evidence, items, heads, max_age)) or as_judged is None:
        return found
    # Where no number before it dates a marked directory, files from an archive may date it long before it came.
    oldest = min((items.times[head] for head in heads if items.times[head] == as_judged.times[head]), default=0)
    since = (head for head in heads if items.times[head] >= oldest)
    return _doubt_by(evidence, items, since, max_age) or _doubt_by(evidence, as_judged, heads, max_age)


def _doubt_by(evidence: Evidence, items: Items, arrived: Iterable[int], max_age: float) -> Doubt | None:
    """Looks for a stop in the times that `items` gives to some heads."""
    policy, decision = evidence.policy, evidence.decision
    heads = sorted(arrived, key=items.times.__getitem__, reverse=True)

    def pause_after(recent: Sequence[int]) -> _Pause | None:
        times = [items.times[head] for head in recent[:_RECENT]]
        if not _pause(times, max_age, decision.now, policy.timezone):
            return None
        lag = evidence.lag_of(recent[0])
        elsewhere = max(lag.age, times[0] - times[min(lag.newest, len(times) - 1)]) + lag.between_runs
        return _pause(times, max_age, decision.now - elsewhere, policy.timezone)

    # A failing job still writes its log. Many names are read only if such strays could be hiding a stop.
    if len(heads) > _FEW and not any(pause_after(heads[at : at + _RECENT]) for at in range(_MOST_STRAYS + 1)):
        return None
    strays = {*evidence.recent_strays}
    heads = [head for head in items.by_time(heads, newest_first=True) if head not in strays]
    if not (pause := pause_after(heads)):
        return None
    newest, pace = items.times[heads[0]], pause.pace
    young = islice((head for head in heads if items.times[head] > newest - max_age), policy.max_count)
    keeps = list(decision.with_reason(list(young), Reason.EXPIRED))
    if not pause.is_well_overdue:
        # Or too few would be left to show the pace by then, and the rest would go in silence.
        needed = [head for head in keeps if items.times[head] >= pause.since > newest - max_age]
        return Doubt(keeps=needed, reason=Reason.PRODUCER_LATE)
    message = (
        f"items came every {human_span(pace)} in {evidence.where}, but the newest is "
        f"{human_span(decision.now - newest)} old, so ages count from that one; check the job that makes them. "
        "If it is meant to stop, say how many stay with min_keep"
    )
    return Doubt(Problem("producer-stopped", message), is_harmless_if_idle=True, keeps=keeps)


def _pause(newest_first: list[float], max_age: float, now: float, zone: tzinfo | None) -> _Pause | None:
    if len(newest_first) <= _FEWEST_GAPS or now - newest_first[0] <= _DAY:
        return None
    for times in _stretches(newest_first, max_age):
        if len(arrivals := _arrivals(times)) <= _FEWEST_GAPS or arrivals[0] - arrivals[-1] < _SHORTEST_HISTORY:
            continue
        rest_days = _rest_days(times, zone)
        steps = [_working_time(earlier, later, rest_days, zone) for later, earlier in pairwise(arrivals)]
        pace, longest = median_low(steps), max(steps)
        if 3 * sum(abs(step - pace) <= 0.15 * pace for step in steps) < 2 * len(steps):
            continue
        silence = _working_time(times[0], now, rest_days, zone)
        since = next(each for each in arrivals[_FEWEST_GAPS:] if arrivals[0] - each >= _SHORTEST_HISTORY)
        is_late = silence > 1.1 * longest
        return _Pause(pace, silence > max(3 * pace, 2 * longest, _DAY), since) if is_late else None
    return None


def _stretches(times: list[float], max_age: float) -> Iterator[list[float]]:
    """Yields the times, then those after the longest gap, and so on until a stretch within `max_age` is cut.

    Long gaps hide the pace. One may be an outage, and the others lie between old items that something has kept.
    """
    yield times
    while len(times) > _FEWEST_GAPS:
        gaps, span = _gaps(times), times[0] - times[-1]
        yield (times := times[: gaps.index(max(gaps)) + 1])
        if span <= max_age:
            return


def _gaps(newest_first: list[float]) -> list[float]:
    return [later - earlier for later, earlier in pairwise(newest_first)]


def _arrivals(newest_first: list[float]) -> list[float]:
    """The files of one night are one arrival, at the time of the last."""
    longest = max(_gaps(newest_first), default=0)
    return newest_first[:1] + [earlier for later, earlier in pairwise(newest_first) if 20 * (later - earlier) > longest]


def _rest_days(newest_first: list[float], zone: tzinfo | None) -> set[int]:
    """Returns the one or two weekdays on which nothing came. A short history can only show a weekend."""
    idle = {*range(7)} - {datetime.fromtimestamp(max(each, 0), zone).weekday() for each in newest_first}
    if newest_first[0] - newest_first[-1] < 6 * _DAY:
        return _WEEKEND if idle >= _WEEKEND else set()
    return idle if len(idle) <= 2 and median_low(_gaps(newest_first)) <= 1.25 * _DAY else set()


def _working_time(start: float, end: float, rest_days: set[int], zone: tzinfo | None) -> float:
    """Returns the seconds from an arrival to a later time, less a day for each rest day that has begun since."""
    first, last = (datetime.fromtimestamp(max(each, 0), zone).date() for each in (start, end))
    weeks, days = divmod((last - first).days, 7)
    rested = weeks * len(rest_days) + sum((first.weekday() + day + 1) % 7 in rest_days for day in range(days))
    return end - start - rested * _DAY
