"""The keep rules that count items: `keep_last`, the calendar rules and `keep_chains`."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import field
from datetime import datetime
from functools import lru_cache
from itertools import filterfalse, islice

from sweeper._dataclass import dataclass
from sweeper.config.fields import ALL
from sweeper.config.policy import Policy
from sweeper.core.decision import CALENDAR, Reason, Series, Worksheet
from sweeper.core.rules.ties import chains_in

_PERIODS: dict[Reason, Callable[[datetime], Hashable]] = {
    Reason.KEEP_HOURLY: lambda moment: (moment.date(), moment.hour, moment.fold),
    Reason.KEEP_DAILY: lambda moment: moment.date(),
    Reason.KEEP_WEEKLY: lambda moment: moment.isocalendar()[:2],
    Reason.KEEP_MONTHLY: lambda moment: (moment.year, moment.month),
    Reason.KEEP_YEARLY: lambda moment: moment.year,
}
_EARLIEST = -6e10  # datetime starts at year 1


def slots_by_rule(policy: Policy) -> dict[Reason, int]:
    """Returns the counting rules that a policy sets."""
    return {rule: slots for rule in (Reason.KEEP_LAST, *CALENDAR) if (slots := getattr(policy, rule.key))}


@dataclass
class _Slots:
    count: int
    filled: list[int] = field(default_factory=list)
    """Newest first."""
    free: list[int] = field(default_factory=list)
    """Kept without a slot, since a marked item is newer in their period."""
    newest_of: dict[Hashable, int] = field(default_factory=dict)
    """The newest unmarked item of each period that the rule has looked at."""
    oldest: int | None = None
    """While a calendar rule has slots left, the oldest item stays to fill one later."""

    @property
    def is_full(self) -> bool:
        return len(self.filled) == self.count

    @property
    def kept(self) -> list[int]:
        return [*self.filled, *self.free, *([] if self.oldest is None else [self.oldest])]


class CountingRules:
    """The slots of one series, filled from its valid items."""

    def __init__(self, sheet: Worksheet, series: Series) -> None:
        items, policy = sheet.items, sheet.policy
        self._items, self._zone, self._is_borg = items, policy.timezone, policy.calendar == "borg"
        self._uncounted = sheet.uncounted
        self._rules = {rule: _Slots(count) for rule, count in slots_by_rule(policy).items()}
        seen: Sequence[int] = series.valid
        passed: set[int] = set()
        if self._is_borg:
            # A marked item's period costs no slot. Otherwise the next item there would take one from an older period.
            seen = [*series.valid, *series.uncounted]
            passed = {*series.uncounted, *sheet.with_reason(series.valid, Reason.MAX_AGE)}
        for rule, slots in self._rules.items():
            if rule is Reason.KEEP_LAST:
                newest_first = items.ranked(series.valid, newest_first=True)
                slots.filled = list(islice(filterfalse(passed.__contains__, newest_first), slots.count))
            else:
                self._fill_periods(rule, slots, items.by_time(seen, newest_first=True), passed)
            if self._is_borg:
                passed.update(slots.kept)

    def kept(self) -> Iterator[tuple[Reason, list[int]]]:
        """Yields each rule with the items that it keeps."""
        return ((rule, slots.kept) for rule, slots in self._rules.items())

    def would_keep(self, index: int) -> Reason | None:
        """Returns the rule that would keep an entry that fills no slot, if it were one more item."""
        return next((rule for rule, slots in self._rules.items() if self._has_room(rule, slots, index)), None)

    def _has_room(self, rule: Reason, slots: _Slots, index: int) -> bool:
        order = self._items.order if rule is Reason.KEEP_LAST else self._items.times
        place = order[index]
        rival = None if rule is Reason.KEEP_LAST else slots.newest_of.get(self._period(rule, place))
        if rival is not None and place < order[rival]:
            return slots.oldest is not None and place <= order[slots.oldest]
        return not slots.is_full or place >= order[slots.filled[-1]]

    def _fill_periods(self, rule: Reason, slots: _Slots, newest_first: Iterator[int], passed: set[int]) -> None:
        """Takes the newest item of each of the latest periods, unless that item is in `passed`."""
        index, marked_periods = None, set()
        period_of = lru_cache(maxsize=1)(lambda minute: self._period(rule, 60 * minute))  # none ends within a minute
        for index in newest_first:
            period = period_of(max(self._items.times[index], _EARLIEST) // 60)
            if index in self._uncounted:
                # It cannot stand in for the others: a marker renews its directory, which may be from another time.
                marked_periods.add(period)
            elif slots.newest_of.setdefault(period, index) == index and index not in passed:
                (slots.free if period in marked_periods else slots.filled).append(index)
                if slots.is_full:
                    return
        if not (self._is_borg and slots.count == ALL):
            slots.oldest = index

    def _period(self, rule: Reason, time: float) -> Hashable:
        moment = datetime.fromtimestamp(max(time, _EARLIEST), self._zone)
        # To borg, the hour that repeats in autumn is one hour.
        return _PERIODS[rule](moment.replace(fold=0) if self._is_borg else moment)


def keep_chains(sheet: Worksheet, series: Series, count: int) -> None:
    """Keeps the newest full backups, with all that builds on them."""
    items, valid = sheet.items, {*series.valid}
    for chain in reversed(chains_in(items, series)):
        for head in chain:
            if sheet.reasons[head] in (Reason.EXPIRED, Reason.INVALID):
                sheet.reasons[head] = Reason.KEEP_CHAINS
        # A marked or future full backup stays on top.
        count -= chain[0] in items.starts and chain[0] in valid
        if not count:
            return


def keep_links(sheet: Worksheet, series: Series, rules: CountingRules) -> None:
    """Keeps a symlink wherever a real item of its age or rank would stay.

    Links fill no slot, and each is compared with the real items alone, so that no link can push out another.
    """
    if not series.links:
        return
    order, policy = sheet.items.order, sheet.policy
    real = sorted(map(order.__getitem__, series.valid))
    for link in series.links:
        place, floor = order[link], None
        if bisect_left(real, place) < policy.keep_first:
            floor = Reason.KEEP_FIRST
        elif len(real) - bisect_right(real, place) < policy.floor:
            floor = Reason.MIN_KEEP
        if floor:
            sheet.protected.add(link)
        if reason := rules.would_keep(link) or floor:
            sheet.spare([link], reason)
