"""Decides which entries of one root go, and tells a scan what no verdict depends on.

A run, `explain` and `forecast` all call `judge`.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import compress, filterfalse

from sweeper.config.policy import Policy, TreePolicy
from sweeper.core.decision import Decision, Reason, Series
from sweeper.core.items import ANY_DIGIT, Health, Items, Role
from sweeper.core.objection import Objection, uncounted
from sweeper.core.rules import floors, keep_rules, limits, ties
from sweeper.core.weight import Weight

FUTURE_AFTER = 86400.0
"""An entry that is dated more seconds ahead than this stays, and fills no slot."""
_HASH = r"(?=[0-9]*[a-f])[0-9a-f]{7,}"
_HEALTH_REASONS = {
    Health.UNDATED: Reason.UNDATED,
    Health.UNRANKED: Reason.UNRANKED,
    Health.UNFINISHED: Reason.UNFINISHED,
}


def judge(
    items: Items, policy: Policy, now: float, objections: Mapping[int, Objection], weigh: Callable[[int], Weight]
) -> Decision:
    """Applies the keep rules, the floors and the limits, except `min_free`, which spans roots."""
    if (keys := policy.arrangement) and not items.is_arranged:
        items = ties.arrange(items, keys)
    decision = _apply_counts_and_ages(items, policy, now, ties.with_sets(items, objections))
    if decision.uncounted:
        _give_reasons_to_uncounted(decision)
    if limit := policy.max_total_size:
        keep_dependents(decision, guarded := limits.without_trash_waits(objections))
        decision.excess_bytes = limits.apply_max_total_size(limits.Evictable(decision, guarded, weigh), limit)
    keep_dependents(decision, objections)
    return decision


def keep_dependents(decision: Decision, objections: Mapping[int, Objection]) -> None:
    """Writes `delete_mask`, from the reasons. Call it again after a change to them, the aborts or the objections."""
    reasons = decision.reasons
    while decision.spared:  # what they stayed for may go after all
        index, reason = decision.spared.popitem()
        reasons[index] = reason
    _follow_owners(decision)
    decision.delete_mask = mask = decision.candidates()
    for index in objections:
        mask[index] = 0
    for index in (index for series in decision.series if series.abort for index in series.members):
        mask[index] = 0
    ties.keep_tied(decision, objections)


def _apply_counts_and_ages(items: Items, policy: Policy, now: float, objections: Mapping[int, Objection]) -> Decision:
    decision = Decision(items, policy, now, _by_age(items, policy, now), uncounted(objections))
    _judge_set_aside(decision)
    decision.series = _split_into_series(decision)
    for series in decision.series:
        rules = keep_rules.CountingRules(decision, series)
        for reason, kept in rules.kept():
            decision.spare(kept, reason)
        if policy.keep_chains:
            keep_rules.keep_chains(decision, series, policy.keep_chains)
        floors.apply(decision, series)
        keep_rules.keep_links(decision, series, rules)
        if policy.max_count and not series.abort:
            limits.apply_max_count(decision, series, objections, policy.max_count)
    return decision


def _by_age(items: Items, policy: Policy, now: float) -> bytearray:
    if policy.max_age is not None:
        return items.dated_up_to(float(now - policy.max_age))
    return bytearray([Reason.EXPIRED if policy.has_keep_rule else Reason.WITHIN_LIMITS]) * len(items)


def _judge_set_aside(decision: Decision) -> None:
    """Gives a reason to the entries that no counting rule sees."""
    items, reasons = decision.items, decision.reasons
    horizon = float(decision.now + FUTURE_AFTER)
    if items.latest_time() > horizon:
        ahead = compress(range(len(items)), map(horizon.__lt__, items.times))
        decision.future = [index for index in ahead if index not in items.owners]
    for index in decision.future:
        reasons[index] = Reason.FUTURE
    for index in items.health.keys() | (items.roles if decision.policy.min_age else items.roles.keys() & items.split):
        health = items.health.get(index)
        if index in items.split and reasons[index] == Reason.MAX_AGE and decision.policy.takes_kept_items:
            reasons[index] = Reason.EXPIRED  # a limit has already taken its set
        if health in _HEALTH_REASONS:
            reasons[index] = _HEALTH_REASONS[health]
        elif reasons[index] not in (Reason.MAX_AGE, Reason.FUTURE):
            # An unreadable or own entry can remain a candidate: its guard then holds it, and says why.
            if health is Health.INVALID and index not in items.roles:
                reasons[index] = Reason.INVALID
            if floors.is_too_young(decision, index):
                reasons[index] = Reason.MIN_AGE


def _split_into_series(decision: Decision) -> list[Series]:
    items = decision.items
    ignored = {*decision.future, *decision.uncounted}
    set_aside = {*ignored, *items.roles, *items.health}
    invalid = {i for i, health in items.health.items() if health is Health.INVALID and i not in items.roles} - ignored
    linking = set(items.with_role(Role.LINK)) - ignored
    otherwise_valid = decision.uncounted.difference(decision.future, items.roles, items.health)
    return [
        Series(
            group,
            items.root if group is None else f"group {group!r} of {items.root}",
            members,
            valid=list(filterfalse(set_aside.__contains__, members)) if set_aside else members,
            invalid=list(filter(invalid.__contains__, members)) if invalid else (),
            links=list(filter(linking.__contains__, members)) if linking else (),
            uncounted=list(filter(otherwise_valid.__contains__, members)) if otherwise_valid else (),
        )
        for group, members in items.series()
    ]


def _give_reasons_to_uncounted(decision: Decision) -> None:
    """Makes a marked entry a candidate if it would be due without its marker, so that it gets a SKIPPED line."""
    unmarked = _apply_counts_and_ages(decision.items, decision.policy, decision.now, {})
    for index in decision.uncounted:
        reason = unmarked.reasons[index]
        is_its_own = reason in (Reason.MAX_AGE, Reason.FUTURE, Reason.UNRANKED) or not unmarked.stays(index)
        decision.reasons[index] = reason if is_its_own else Reason.KEEP_MARKER


def _follow_owners(decision: Decision) -> None:
    for companion, owner in decision.items.owners.items():
        decision.reasons[companion] = decision.reasons[owner]


def surely_kept_after(policy: TreePolicy, now: float) -> float:
    """Returns the time after which an item stays whatever it contains.

    Read such items until `YoungItems` has enough of them. The rest can be skipped. Under a count there is no such time:
    a doubt can count any producer's items apart, and then a marker in any of them frees a slot.
    """
    is_ranked = policy.counts_items or policy.takes_kept_items or policy.keep_first
    by_field = policy.grouped and policy.group_by != "parent"
    if not policy.max_age or is_ranked or policy.arrangement or by_field or _looks_inside(policy):
        return float("inf")
    return now - policy.max_age


class YoungItems:
    """Counts the young items that have proved to satisfy the floor. Add them from the highest name down.

    One vouches only for lower names of its own form: it may be a stray among others, and the newest by name stay too.
    """

    def __init__(self, needed: int, names: Sequence[str]) -> None:
        forms = re.sub(_HASH, "*", "/".join(names)).translate(ANY_DIGIT).split("/")  # all in one pass
        self._needed, self._forms, self._by_form = needed, dict(zip(names, forms, strict=False)), Counter[str]()

    def add(self, name: str) -> None:
        self._by_form[self._forms[name]] += 1

    def are_enough_for(self, name: str) -> bool:
        return self._by_form[self._forms[name]] >= self._needed


def keeps_all(policy: TreePolicy, count: int) -> bool:
    """Whether every entry of a series of this size stays, whatever it contains."""
    needs_more = policy.takes_kept_items or policy.arrangement or _looks_inside(policy)
    return count <= (policy.keep_last or 0) and not needs_more


def _looks_inside(policy: TreePolicy) -> bool:
    return bool(policy.valid_marker or policy.valid_min_size or policy.expect_every or policy.selects_by_size)
