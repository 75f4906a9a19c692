"""Where names carry a date or a rising number, the newest by name stay as well as the newest by time."""

from datetime import datetime
from itertools import pairwise, repeat

from sweeper.core.doubts.evidence import Doubt, Evidence
from sweeper.core.reasons import Reason

_FEW = 6
_SMALL_STEP = 20
_DAY = 86400.0
_CLOCKS = ("%d", "%m", "%H", "%j", "%u", "%w", "%V", "%W", "%U", "%H%M", "%H%M%S", "%d%m", "%m%d", "%d%m%y", "%m%d%y")


def doubt(evidence: Evidence) -> Doubt | None:
    policy, times = evidence.policy, evidence.items.times
    if not (policy.keep_last or policy.max_count or policy.min_keep) or not evidence.takes_any:
        return None
    if policy.order_by or policy.chain_start or policy.clocks == ("name",):
        return None
    order, names = dict[int, float](), evidence.producers.names
    for heads in evidence.producers.series.values():
        by_time = [head for head in heads if head in names and names[head].rank]
        by_name = sorted(by_time, key=lambda head: names[head].rank)
        if by_name != by_time and (all(names[each].has_sortable_date for each in by_name) or _rise(evidence, by_name)):
            order.update(zip(by_name, map(times.__getitem__, by_time), strict=True))
    return Doubt(order=order, reason=Reason.NEWEST_BY_NAME) if order else None


def _rise(evidence: Evidence, by_name: list[int]) -> bool:
    """Whether higher numbers mostly come later, unlike with `app.log.1` or a process id."""
    times = [evidence.found.own_mtime(head) or evidence.items.times[head] for head in by_name]
    ranks = [evidence.producers.names[head].rank for head in by_name]
    rises, falls = sum(a < b for a, b in pairwise(times)), sum(a > b for a, b in pairwise(times))
    if falls and _tell_the_time(evidence, ranks, times):
        return False
    if 2 * sum(_is_next(*pair) for pair in pairwise(ranks)) < len(ranks) - 1:
        return len(times) > _FEW and rises >= 3 * falls  # a few scattered numbers often rise by chance
    return rises >= max(falls if len(times) <= _FEW else 2 * falls, 1)


def _is_next(lower: tuple[int, ...], higher: tuple[int, ...]) -> bool:
    """Whether a counter or a version could have made this step."""
    old, new = next(((old, new) for old, new in zip(lower, higher, strict=False) if old != new), (0, 0))
    return new - old <= max(_SMALL_STEP, old // _SMALL_STEP)


def _tell_the_time(evidence: Evidence, ranks: list[tuple[int, ...]], times: list[float]) -> bool:
    """Whether the first number that varies is the day or the hour of writing. Such numbers wrap around."""

    def agrees(clock: str, number: int, time: float) -> bool:
        moments = (datetime.fromtimestamp(max(each, 0), evidence.policy.timezone) for each in (time, time - _DAY))
        return any(int(moment.strftime(clock)) == number for moment in moments)

    numbers = next((place for place in zip(*ranks, strict=False) if len({*place}) > 1), [0] * len(times))
    return any(all(map(agrees, repeat(clock), numbers, times)) for clock in _CLOCKS)
