"""Runs the rules on items that have yet to arrive: at a later time, and in the steady state."""

import math
from array import array
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby, pairwise
from statistics import median
from typing import NamedTuple

from sweeper._text import human_span
from sweeper.config.fields import ALL
from sweeper.config.policy import Policy
from sweeper.core.decision import Decision, Reason, Series
from sweeper.core.items import Items
from sweeper.core.plan import RootPlan
from sweeper.core.rules.judge import judge
from sweeper.core.rules.ties import chains_in
from sweeper.core.weight import Weight, combined

_MIN_ITEMS = 3
_SHORTEST_SPAN = 3600
_SILENT_GAPS = 3
_MAX_WEIGHED = 500
_THINNED_SAMPLE = 6
_LARGEST_SAMPLE = 50_000
_SPARE_ARRIVALS = 32
_DAY = 86400
_SHORTEST_PERIODS = {
    Reason.KEEP_HOURLY: 3600,
    Reason.KEEP_DAILY: _DAY,
    Reason.KEEP_WEEKLY: 7 * _DAY,
    Reason.KEEP_MONTHLY: 28 * _DAY,
    Reason.KEEP_YEARLY: 365 * _DAY,
}
_SHORTEST_HISTORY, _LONGEST_HISTORY = 64, 16384
_MAX_SLOTS = 50_000
_MOST_SHIFTS = 32


class Rate(NamedTuple):
    interval: float
    """Seconds from one item to the next."""
    size: float
    """The mean bytes of an item with its companions, or of a whole set."""
    entries: float = 1
    """The mean number of those entries."""
    parts: float = 1
    """The mean number of items in a set."""
    chain: int = 1
    """How many items or sets make a chain."""


Rates = Mapping[str | None, Rate]
"""The arrival rate of each group."""


class TooLittleDataError(Exception):
    """The message says what is lacking."""


def arrival_rate(root: RootPlan, series: Series, weigh: Callable[[int], Weight]) -> Rate:
    """Returns the arrival rate of a series. Links, marked items and sweeper's own files are not arrivals."""
    items = root.decision.items
    # In a huge series, one item stands for several. Gaps that a calendar has left are measured one by one.
    stride = 1 if root.decision.policy.calendar_slots else len(series.valid) // _LARGEST_SAMPLE + 1
    sample, thinned = _sample(root, series, stride)
    times = [items.times[index] for index in sample]
    if len(set(times)) < _MIN_ITEMS:
        raise TooLittleDataError(f"it takes {_MIN_ITEMS} items of different ages")
    if times[-1] - times[0] < _SHORTEST_SPAN:
        raise TooLittleDataError(f"the items all arrived within {human_span(times[-1] - times[0] + 1)}")
    gaps = [later - earlier for earlier, later in pairwise(times)]
    if (silence := root.decision.now - times[-1]) > max(_SILENT_GAPS * max(gaps), _SHORTEST_SPAN):
        raise TooLittleDataError(f"nothing has arrived for {human_span(silence)}; has the producer stopped?")
    weighed = set(sample[-_MAX_WEIGHED:])
    family = [*weighed, *(companion for companion, owner in items.owners.items() if owner in weighed)]
    interval = median(filter(None, gaps)) if thinned else _mean_gap(gaps) / stride
    parts = sum(index not in root.inventory.items.owners for index in family) / len(weighed)
    size = combined(map(weigh, family)).occupied / len(weighed)
    return Rate(interval, size, len(family) / len(weighed), parts, _chain_length(root, series))


def _chain_length(root: RootPlan, series: Series) -> int:
    """The last complete chain counts, since sweeps cut older ones short."""
    if not (chains := chains_in(root.decision.items, series)):
        return 1
    if len(chains) < 2:
        raise TooLittleDataError("it takes a second chain to tell how long chains get")
    return max(map(len, chains[-2:]))


def _sample(root: RootPlan, series: Series, stride: int) -> tuple[list[int], bool]:
    """Returns the items to measure, oldest first, and whether sweeps may have left gaps between them."""
    decision, times = root.decision, root.decision.items.times
    leftovers = {*series.first, *(index for index, _ in root.skipped())}
    ordered = sorted((index for index in series.valid[::stride] if index not in leftovers), key=times.__getitem__)
    recent = [index for index in ordered if decision.reasons[index] in (Reason.MAX_AGE, Reason.KEEP_LAST)]
    if len({times[index] for index in recent}) >= _MIN_ITEMS and times[recent[-1]] - times[recent[0]] >= _SHORTEST_SPAN:
        return recent, False
    if decision.policy.calendar_slots:
        return ordered[-_THINNED_SAMPLE:], True
    return ordered, False


def _mean_gap(gaps: Sequence[float]) -> float:
    """Returns the mean gap after the first burst: seven nightly bursts span six nights, in which six arrive."""
    mean = sum(gaps) / len(gaps)
    start = next(position for position, gap in enumerate(gaps) if gap >= mean / 2)
    return sum(gaps[start:]) / len(gaps[start:])


class Simulation:
    def __init__(self, root: RootPlan) -> None:
        self.root, self.policy, self.now = root, root.decision.policy, root.decision.now
        # Weighing a tree with hard links reads it again.
        self._weigh = cache(root.inventory.weigh) if self.policy.max_total_size else root.inventory.weigh
        # An archive that this run is about to make is not held for long.
        self.guarded = {at: each for at, each in root.vetoes.items() if at not in root.inventory.unmade}
        self.rates: dict[str | None, Rate] = {}
        self.without_rate: dict[str | None, str] = {}
        """Why a group has no rate."""
        self._last_chains: dict[str | None, list[int]] = {}
        for series in root.decision.series:
            if root.decision.items.chains and (chains := chains_in(root.decision.items, series)):
                self._last_chains[series.group] = chains[-1]
            try:
                self.rates[series.group] = arrival_rate(root, series, self._weigh)
            except TooLittleDataError as error:
                self.without_rate[series.group] = str(error)

    def at(self, when: float, rates: Rates) -> Decision:
        """Returns the decision at a later time. Present items keep their indexes, and guards hold what they do now."""
        present = self.root.decision.items
        times, weights = array("d", present.times), list[Weight]()
        groups = None if present.groups is None else dict(present.groups)
        chains = {chain[0]: chain for chain in present.chains}
        for group, rate in rates.items():
            numbers, count = self._arrivals(rate, when)
            arrived = [self.now + (number + 1) * rate.interval for number in numbers]
            if last := self._last_chains.get(group):
                chains |= _continued(last, rate.chain, dict(enumerate(numbers, len(times))))
            if groups is not None and group is not None:
                groups[group] = [*groups[group], *range(len(times), len(times) + len(arrived))]
            times.extend(arrived)
            weights += [Weight(round(rate.size * count / (len(arrived) or 1)), 1)] * len(arrived)

        def name_of(index: int) -> str:
            return present.name_of(index) if index < len(present) else ""

        def weigh(index: int) -> Weight:
            return self._weigh(index) if index < len(present) else weights[index - len(present)]

        ranks = present.ranks and present.ranks + array("d", range(len(present), len(times)))  # arrivals rank highest
        items = replace(present, times=times, name_of=name_of, groups=groups, ranks=ranks, chains=[*chains.values()])
        items.starts = present.starts | {first for first in chains if first >= len(present)}
        return judge(items, self.policy, when, self.guarded, weigh)

    def delete_mask(self, decision: Decision) -> bytes:
        """Returns 1 for each present item that would be removed."""
        return decision.delete_mask[: len(self.root.inventory)]

    def _arrivals(self, rate: Rate, when: float) -> tuple[list[int], int]:
        """Returns the numbers of enough arrivals to fill every slot, and how many there are in all."""
        count = int((when - self.now) / rate.interval)
        slots = (self.policy.item_counts | self.policy.calendar_slots).values()
        enough = _SPARE_ARRIVALS + sum(each for each in slots if each != ALL)
        enough += (self.policy.keep_chains + 1) * rate.chain if self.policy.keep_chains else 0
        numbers = {*range(max(count - enough, 0), count), *range(0, count, count // enough + 1)}
        return sorted(numbers), count


def _continued(last: list[int], length: int, numbers: dict[int, int]) -> dict[int, list[int]]:
    """Returns the last chain and its successors, by first member. `numbers` has each arrival's number by its index."""
    chains = [
        [*(() if chain else last), *indexes]
        for chain, indexes in groupby(numbers, lambda index: (len(last) + numbers[index]) // length)
    ]
    return {chain[0]: chain for chain in chains}


class SteadyState(NamedTuple):
    items: int
    """How many remain just after a sweep."""
    aborts: bool
    """That is too few for `min_keep`."""


def steady_state(policy: Policy, rate: Rate, now: float, size_limit: int | None) -> SteadyState | None:
    """Returns None if nothing bounds the series. `size_limit` is its share of `max_total_size`."""
    lets_go = policy.has_keep_rule and ALL not in policy.calendar_slots.values()
    if not (lets_go or policy.max_count or (size_limit and rate.size >= 1)):
        return None
    # The made-up history grows until the rules let go of its old end. Beyond a point, one item stands for several.
    length, stride = _SHORTEST_HISTORY, 1
    while True:
        judged = _judge_history(policy, rate, now, size_limit, length, stride)
        kept = {Reason(code): count for code, count in Counter(judged.reasons).items()}
        singles = sum(count for reason, count in kept.items() if reason in _SHORTEST_PERIODS)
        run = sum(count for reason, count in kept.items() if not reason.is_candidate) - singles
        if run < length // 2:
            count = run * stride + singles
            if rate.chain > 1:
                most = max(size_limit // rate.size, rate.chain) if size_limit and rate.size >= 1 else math.inf
                count = int(min(_with_chains(judged, rate, run * stride), most))
            return SteadyState(count, judged.aborts)
        if length < _LONGEST_HISTORY:
            length *= 4
        else:
            stride *= 2


def _with_chains(judged: Decision, rate: Rate, newest: int) -> int:
    """Returns how many stay at most, once each kept item keeps its chain. The `newest` all stay."""
    singles = judged.with_reason(range(len(judged.items)), *_SHORTEST_PERIODS)
    numbers = [int((judged.now - judged.items.times[index]) / rate.interval) for index in singles]

    def count(shift: int) -> int:
        # Numbers grow into the past, so each chain starts at its highest.
        run = -(-(newest + shift) // rate.chain) * rate.chain - shift if newest else 0
        needed: dict[int, int] = {}
        for chain, position in (divmod(number + shift, rate.chain) for number in numbers if number >= run):
            needed[chain] = max(needed.get(chain, 0), rate.chain - position)
        return run + sum(needed.values())

    return max(map(count, {*range(0, rate.chain, rate.chain // _MOST_SHIFTS + 1), (1 - newest) % rate.chain}))


def _judge_history(
    policy: Policy, rate: Rate, now: float, size_limit: int | None, length: int, stride: int
) -> Decision:
    step, numbers = rate.interval * stride, set(range(length))
    start = length
    for rule, period in _SHORTEST_PERIODS.items():
        # Further back, a calendar rule only needs an item in each of its buckets.
        if slots := min(policy.calendar_slots.get(rule.key, 0), _MAX_SLOTS):
            skip = max(int(period / 2 / step), 1)
            numbers.update(range(length, end := start + 5 * (slots + 1) * skip, skip))
            start = end if policy.calendar == "borg" else start  # there the next rule begins where this one ends
    times = array("d", [now - (number + 0.5) * step for number in numbers])
    update = {key: math.ceil(count / stride) for key, count in policy.item_counts.items()}
    if size_limit is not None:
        update["max_total_size"] = max(size_limit, 1)
    weight = Weight(round(rate.size * stride), 1)
    return judge(Items(times, str, is_arranged=True), policy.model_copy(update=update), now, {}, lambda _: weight)
