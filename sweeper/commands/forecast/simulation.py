"""Runs the rules on one root at a later time, with the items that will have arrived by then."""

from array import array
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from itertools import groupby

from sweeper.commands.forecast.arrivals import Rate, TooLittleDataError, arrival_rate
from sweeper.config.fields import ALL
from sweeper.core.decision import Decision
from sweeper.core.plan import RootPlan
from sweeper.core.rules.judge import judge
from sweeper.core.rules.ties import chains_in
from sweeper.core.weight import Weight

_SPARE_ARRIVALS = 32

Rates = Mapping[str | None, Rate]
"""The arrival rate of each group."""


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
