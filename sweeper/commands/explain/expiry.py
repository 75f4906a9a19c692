"""Finds how long the rules will keep one item, by running them at later times."""

import math
from collections.abc import Callable
from typing import NamedTuple

from sweeper.commands.forecast.arrivals import Rate
from sweeper.commands.forecast.simulation import Simulation
from sweeper.core.plan import RootPlan
from sweeper.core.reasons import Reason
from sweeper.core.rules.judge import judge
from sweeper.core.weight import Weight
from sweeper.linux.stopping import Stop

_AGE_REASONS = (Reason.MAX_AGE, Reason.MIN_AGE, Reason.FUTURE)
_UNMOVED_BY_ARRIVALS = (Reason.KEEP_MARKER, Reason.LINK_TARGET, Reason.SET_BY, Reason.UNRANKED)
_END_OF_SECOND = 0.99999
_DAY = 86400
_HORIZON = 100 * 365 * _DAY
_ANY_RATE = Rate(3600.0, 0.0)


class Expiry(NamedTuple):
    time: float | None
    """When the item is no longer kept for being young."""
    later_reason: Reason
    """Its verdict after that, if nothing new arrives."""
    aborts: bool = False
    """If nothing new arrives, `min-keep` will abort the run by then."""
    arrivals: int | None = None
    """How many newer items make it go, where their number decides."""
    arrivals_time: float | None = None
    """When they will have arrived, at the observed rate."""


def find_expiry(root: RootPlan, index: int, stop: Stop) -> Expiry:
    """Returns when, or after how many arrivals, the rules will stop keeping an item."""
    simulation, items = Simulation(root), root.decision.items
    policy, now = simulation.policy, simulation.now
    expires, reason, aborts = None, Reason(root.decision.reasons[index]), False
    by_age = policy.model_copy(update={"max_count": None, "max_total_size": None})

    def has_aged(seconds: int) -> bool:
        stop.check()
        return (
            judge(items, by_age, int(now) + seconds + _END_OF_SECOND, {}, lambda _: Weight()).reasons[index]
            not in _AGE_REASONS
        )

    if reason in _AGE_REASONS:
        # Each try judges every item, and an age usually gives the answer.
        age = max(policy.max_age or 0, policy.min_age or 0)
        guess = math.ceil(min(max(items.times[index] + age - int(now) - _END_OF_SECOND, 0), _HORIZON))
        is_right = has_aged(guess) and not has_aged(guess - 1)
        if (seconds := guess if is_right else _bisect(has_aged, _DAY, _HORIZON)) is None:
            return Expiry(None, reason)
        expires = int(now) + seconds + _END_OF_SECOND
        judged = simulation.at(expires, {})
        reason, aborts = (
            Reason(judged.reasons[index]),
            any(index in each.members for each in judged.series if each.abort),
        )
    is_limited = policy.max_count or policy.max_total_size
    if (reason.is_candidate and not is_limited) or reason in _UNMOVED_BY_ARRIVALS:
        return Expiry(expires, reason, aborts)
    within = expires - 1 - now if expires and reason.is_candidate else _HORIZON
    return Expiry(expires, reason, aborts, *_arrivals_needed(simulation, index, within, stop))


def _arrivals_needed(simulation: Simulation, index: int, within: float, stop: Stop) -> tuple[int | None, float | None]:
    """Returns how many arrivals make the item go within some seconds, and when they will have come."""
    group = next(series.group for series in simulation.root.decision.series if index in series.members)
    observed = simulation.rates.get(group)
    # Where only counts decide, the number of arrivals is the same at any rate.
    policy = simulation.policy
    if observed is None and (policy.max_age or policy.min_age or policy.max_total_size or policy.calendar_slots):
        return None, None
    if observed is None and simulation.root.decision.items.chains:
        return None, None  # nor is it known when the next chain starts
    rate = observed or _ANY_RATE

    def time_of(arrivals: int) -> float:
        return simulation.now + (arrivals + 0.5) * rate.interval

    def goes(arrivals: int) -> bool:
        stop.check()
        return bool(simulation.delete_mask(simulation.at(time_of(arrivals), {**simulation.rates, group: rate}))[index])

    most = math.floor(within / rate.interval - 0.5)
    arrivals = _bisect(goes, 1, most) if most > 0 and goes(most) else None
    return arrivals, simulation.now + arrivals * rate.interval if arrivals and observed else None


def _bisect(holds: Callable[[int], bool], guess: int, most: int) -> int | None:
    """Returns the lowest number up to `most` that meets a condition, which all higher ones must meet too."""
    low, high = -1, guess
    while not holds(high):
        if high >= most:
            return None
        low, high = high, min(high * 4, most)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high
