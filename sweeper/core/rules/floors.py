"""The floors: `min_age`, `keep_first` and `min_keep`. No limit takes what they hold."""

from array import array
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import filterfalse, islice

from sweeper._text import plural
from sweeper.core.decision import SURVIVORS, Reason, Ruling, Series, Worksheet
from sweeper.core.items import Health, Role
from sweeper.errors import AbortError

_INVALID_MIN_AGE = 86400.0  # a build that is still running looks just like a failed one
_NEVER_TAKEN = (Reason.FUTURE, Reason.UNDATED, Reason.UNRANKED, Reason.MIN_KEEP)
_OPEN_TO_LIMITS = tuple(reason for reason in Reason if not reason.is_candidate and reason not in _NEVER_TAKEN)


def apply(sheet: Worksheet, series: Series) -> Series:
    """Spares what the floors hold in one series, or aborts it. Returns it with `first` and `spared`."""
    items, policy = sheet.items, sheet.policy
    if policy.min_age is not None:
        cutoff, expired = sheet.now - policy.min_age, sheet.with_reason(series.valid, Reason.EXPIRED)
        sheet.spare((index for index in expired if items.times[index] > cutoff), Reason.MIN_AGE)
    if policy.keep_first:
        series = series._replace(first=list(islice(items.ranked(series.valid, newest_first=False), policy.keep_first)))
        sheet.spare(series.first, Reason.KEEP_FIRST)
        sheet.protected.update(series.first)
    spared = policy.floor and _apply_min_keep(sheet, series)
    return series._replace(spared=spared) if spared else series


def is_too_young(ruling: Ruling, index: int) -> bool:
    """Whether `min_age` holds an entry."""
    may_be_building = ruling.items.health.get(index) is Health.INVALID and index not in ruling.items.split
    min_age = ruling.policy.min_age or (_INVALID_MIN_AGE if may_be_building else None)
    return min_age is not None and ruling.items.times[index] > ruling.now - min_age


def newest_for_min_keep(ruling: Ruling, indexes: Iterable[int]) -> set[int]:
    """Returns those of a limit's possible victims that `min_keep` makes it leave."""
    return set(islice(ruling.items.ranked(indexes, newest_first=True), ruling.policy.floor))


def survivors(ruling: Ruling, series: Series) -> Sequence[int]:
    """Returns the items that stay so far and can satisfy `min_keep`: invalid ones only if none is valid."""
    return array("q", ruling.with_reason(series.valid or series.invalid, *SURVIVORS))


def open_to_limits(ruling: Ruling, indexes: Sequence[int], *kept: Collection[int]) -> Iterator[int]:
    """Yields those of some entries that stay so far, and that a limit may take. It may take none of `kept`."""
    roles, health = ruling.items.roles, ruling.items.health
    found = ruling.with_reason(indexes, *_OPEN_TO_LIMITS)
    for each in filter(None, (*kept, ruling.protected, ruling.uncounted)):
        found = filterfalse(each.__contains__, found)
    if roles or health:
        found = (i for i in found if roles.get(i) in (None, Role.LINK) and health.get(i) is not Health.UNREADABLE)
    return filterfalse(partial(is_too_young, ruling), found) if ruling.policy.min_age or health else found


def _apply_min_keep(sheet: Worksheet, series: Series) -> int:
    """Returns how many items it spares because too few others remain."""
    policy = sheet.policy
    reasons, failed = sheet.reasons_of(series.valid), list(sheet.with_reason(series.invalid, Reason.INVALID))
    remaining = len(reasons) - reasons.count(Reason.EXPIRED)
    if remaining == len(reasons) and not failed:
        return 0
    may_abort = policy.min_keep is not None and policy.on_min_keep == "abort"
    if may_abort and remaining < policy.floor:
        sheet.aborted_groups[series.group] = AbortError(
            "min-keep",
            f"only {plural(remaining, 'valid item')} would remain in {series.label}, fewer than "
            f'min_keep = {policy.min_keep}; check the producer, or set on_min_keep = "trim"',
        )
        return 0
    count = 1 if may_abort else policy.floor
    by_time = sheet.items.ranks is None
    if by_time and reasons.count(Reason.MAX_AGE) + reasons.count(Reason.KEEP_LAST) >= count:
        return 0  # these two rules hold the newest items, so there is no need to sort
    # The floor means the newest: old items that another rule holds are no substitute.
    # With no valid item at all, the newest failure is still the last trace of the producer.
    newest = _newest(sheet, series.valid or failed, count)
    spared = [index for index in newest if not sheet.stays(index)]
    for index in spared:
        sheet.reasons[index] = Reason.MIN_KEEP
    return len(spared) if remaining < policy.floor or newest[0] in spared else 0


def _newest(sheet: Worksheet, indexes: Sequence[int], count: int) -> list[int]:
    return list(islice(sheet.items.ranked(indexes, newest_first=True), count))
