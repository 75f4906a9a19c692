"""The floors: `min_age`, `keep_first` and `min_keep`. No limit takes what they hold."""

from array import array
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import filterfalse, islice

from sweeper._text import plural
from sweeper.core.decision import SURVIVORS, Decision, Reason, Series
from sweeper.core.items import Health, Role
from sweeper.errors import AbortError

_INVALID_MIN_AGE = 86400.0  # a build that is still running looks just like a failed one
_NEVER_TAKEN = (Reason.FUTURE, Reason.UNDATED, Reason.UNRANKED, Reason.MIN_KEEP)
_OPEN_TO_LIMITS = tuple(reason for reason in Reason if not reason.is_candidate and reason not in _NEVER_TAKEN)


def apply(decision: Decision, series: Series) -> None:
    """Spares what the floors hold in one series, or aborts it."""
    items, policy = decision.items, decision.policy
    if policy.min_age is not None:
        cutoff, expired = decision.now - policy.min_age, decision.with_reason(series.valid, Reason.EXPIRED)
        decision.spare((index for index in expired if items.times[index] > cutoff), Reason.MIN_AGE)
    if policy.keep_first:
        series.first = list(islice(items.ranked(series.valid, newest_first=False), policy.keep_first))
        decision.spare(series.first, Reason.KEEP_FIRST)
        decision.protected.update(series.first)
    if policy.floor:
        _apply_min_keep(decision, series)


def is_too_young(decision: Decision, index: int) -> bool:
    """Whether `min_age` holds an entry."""
    may_be_building = decision.items.health.get(index) is Health.INVALID and index not in decision.items.split
    min_age = decision.policy.min_age or (_INVALID_MIN_AGE if may_be_building else None)
    return min_age is not None and decision.items.times[index] > decision.now - min_age


def newest_for_min_keep(decision: Decision, indexes: Iterable[int]) -> set[int]:
    """Returns those of a limit's possible victims that `min_keep` makes it leave."""
    return set(islice(decision.items.ranked(indexes, newest_first=True), decision.policy.floor))


def survivors(decision: Decision, series: Series) -> Sequence[int]:
    """Returns the items that stay so far and can satisfy `min_keep`: invalid ones only if none is valid."""
    return array("q", decision.with_reason(series.valid or series.invalid, *SURVIVORS))


def open_to_limits(decision: Decision, indexes: Sequence[int], *kept: Collection[int]) -> Iterator[int]:
    """Yields those of some entries that stay so far, and that a limit may take. It may take none of `kept`."""
    roles, health = decision.items.roles, decision.items.health
    found = decision.with_reason(indexes, *_OPEN_TO_LIMITS)
    for each in filter(None, (*kept, decision.protected, decision.uncounted)):
        found = filterfalse(each.__contains__, found)
    if roles or health:
        found = (i for i in found if roles.get(i) in (None, Role.LINK) and health.get(i) is not Health.UNREADABLE)
    return filterfalse(partial(is_too_young, decision), found) if decision.policy.min_age or health else found


def _apply_min_keep(decision: Decision, series: Series) -> None:
    policy = decision.policy
    reasons, failed = decision.reasons_of(series.valid), list(decision.with_reason(series.invalid, Reason.INVALID))
    remaining = len(reasons) - reasons.count(Reason.EXPIRED)
    if remaining == len(reasons) and not failed:
        return
    may_abort = policy.min_keep is not None and policy.on_min_keep == "abort"
    if may_abort and remaining < policy.floor:
        series.abort = AbortError(
            "min-keep",
            f"only {plural(remaining, 'valid item')} would remain in {series.label}, fewer than "
            f'min_keep = {policy.min_keep}; check the producer, or set on_min_keep = "trim"',
        )
        return
    count = 1 if may_abort else policy.floor
    by_time = decision.items.ranks is None
    if by_time and reasons.count(Reason.MAX_AGE) + reasons.count(Reason.KEEP_LAST) >= count:
        return  # these two rules hold the newest items, so there is no need to sort
    # The floor means the newest: old items that another rule holds are no substitute.
    # With no valid item at all, the newest failure is still the last trace of the producer.
    newest = _newest(decision, series.valid or failed, count)
    spared = [index for index in newest if not decision.stays(index)]
    for index in spared:
        decision.reasons[index] = Reason.MIN_KEEP
    if remaining < policy.floor or newest[0] in spared:
        series.spared = len(spared)


def _newest(decision: Decision, indexes: Sequence[int], count: int) -> list[int]:
    return list(islice(decision.items.ranked(indexes, newest_first=True), count))
