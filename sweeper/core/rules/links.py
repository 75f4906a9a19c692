"""Judges symlinks, which fill no slot.

A link stays wherever a real item of its age or rank would. Each is compared with the real items alone, so that no
link can push out another.
"""

from bisect import bisect_left, bisect_right

from sweeper.core.decision import Decision, Series
from sweeper.core.reasons import Reason
from sweeper.core.rules.keep_rules import CountingRules


def apply(decision: Decision, series: Series, rules: CountingRules) -> None:
    if not series.links:
        return
    order, policy = decision.items.order, decision.policy
    real = sorted(map(order.__getitem__, series.valid))
    for link in series.links:
        place, floor = order[link], None
        if bisect_left(real, place) < policy.keep_first:
            floor = Reason.KEEP_FIRST
        elif len(real) - bisect_right(real, place) < policy.floor:
            floor = Reason.MIN_KEEP
        if floor:
            decision.protected.add(link)
        if reason := rules.would_hold(link) or floor:
            decision.spare([link], reason)
