"""Finds the steady state: what the rules keep of a series that has always grown at one rate."""

import math
from array import array
from collections import Counter
from typing import NamedTuple

from sweeper.commands.forecast.simulation import Rate
from sweeper.config.fields import ALL
from sweeper.config.policy import Policy
from sweeper.core.decision import Decision
from sweeper.core.items import Items
from sweeper.core.reasons import Reason
from sweeper.core.rules.judge import judge
from sweeper.core.weight import Weight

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
