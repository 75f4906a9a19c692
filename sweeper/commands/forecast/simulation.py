"""Estimates how fast a root's series grow, and runs the rules at a later time with what will have arrived."""

from array import array
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby, pairwise
from statistics import median
from typing import NamedTuple

from sweeper._text import human_span
from sweeper.config.fields import ALL
from sweeper.core.decision import Decision, Series
from sweeper.core.plan import RootPlan
from sweeper.core.reasons import Reason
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
        self.guarded = {index: each for index, each in root.inventory.objections.items() if each.guard != "new"}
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

    def delete_mask(self, decision: Decision) -> bytearray:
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
