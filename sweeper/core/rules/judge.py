"""Decides which entries of one root go, and tells a scan what no verdict depends on.

A run, `explain` and `forecast` all call `judge`.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import compress, filterfalse

from sweeper.config.policy import Policy, TreePolicy
from sweeper.core.decision import Decision, Reason, Series, Worksheet
from sweeper.core.items import ANY_DIGIT, Health, Items, Role
from sweeper.core.rules import floors, keep_rules, limits, ties
from sweeper.core.veto import Veto, uncounted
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
    items: Items, policy: Policy, now: float, vetoes: Mapping[int, Veto], weigh: Callable[[int], Weight]
) -> Decision:
    """Applies the keep rules, the floors and the limits, except `min_free`, which spans roots."""
    if (keys := policy.arrangement) and not items.is_arranged:
        items = ties.arrange(items, keys)
    sheet = _apply_counts_and_ages(items, policy, now, ties.with_sets(items, vetoes))
    if sheet.uncounted:
        _give_reasons_to_uncounted(sheet)
    decision = sheet.decide(vetoes)
    if limit := policy.max_total_size:
        return limits.apply_max_total_size(limits.Evictable(decision, weigh), limit)
    return decision


def _apply_counts_and_ages(items: Items, policy: Policy, now: float, vetoes: Mapping[int, Veto]) -> Worksheet:
    sheet = Worksheet(items, policy, now, _by_age(items, policy, now), uncounted(vetoes))
    _judge_set_aside(sheet)
    for series in _split_into_series(sheet):
        rules = keep_rules.CountingRules(sheet, series)
        for reason, kept in rules.kept():
            sheet.spare(kept, reason)
        if policy.keep_chains:
            keep_rules.keep_chains(sheet, series, policy.keep_chains)
        sheet.series.append(series := floors.apply(sheet, series))
        keep_rules.keep_links(sheet, series, rules)
        if policy.max_count and series.group not in sheet.aborted_groups:
            limits.apply_max_count(sheet, series, vetoes, policy.max_count)
    return sheet


def _by_age(items: Items, policy: Policy, now: float) -> bytearray:
    if policy.max_age is not None:
        return items.dated_up_to(float(now - policy.max_age))
    return bytearray([Reason.EXPIRED if policy.has_keep_rule else Reason.WITHIN_LIMITS]) * len(items)


def _judge_set_aside(sheet: Worksheet) -> None:
    """Gives a reason to the entries that no counting rule sees."""
    items, reasons = sheet.items, sheet.reasons
    horizon = float(sheet.now + FUTURE_AFTER)
    if items.latest_time() > horizon:
        ahead = compress(range(len(items)), map(horizon.__lt__, items.times))
        sheet.future.extend(index for index in ahead if index not in items.owners)
    for index in sheet.future:
        reasons[index] = Reason.FUTURE
    for index in items.health.keys() | (items.roles if sheet.policy.min_age else items.roles.keys() & items.split):
        health = items.health.get(index)
        if index in items.split and reasons[index] == Reason.MAX_AGE and sheet.policy.takes_kept_items:
            reasons[index] = Reason.EXPIRED  # a limit has already taken its set
        if health in _HEALTH_REASONS:
            reasons[index] = _HEALTH_REASONS[health]
        elif reasons[index] not in (Reason.MAX_AGE, Reason.FUTURE):
            # An unreadable or own entry can remain a candidate: its guard then holds it, and says why.
            if health is Health.INVALID and index not in items.roles:
                reasons[index] = Reason.INVALID
            if floors.is_too_young(sheet, index):
                reasons[index] = Reason.MIN_AGE


def _split_into_series(sheet: Worksheet) -> list[Series]:
    items = sheet.items
    ignored = {*sheet.future, *sheet.uncounted}
    set_aside = {*ignored, *items.roles, *items.health}
    invalid = {i for i, health in items.health.items() if health is Health.INVALID and i not in items.roles} - ignored
    linking = set(items.with_role(Role.LINK)) - ignored
    otherwise_valid = set(sheet.uncounted).difference(sheet.future, items.roles, items.health)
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


def _give_reasons_to_uncounted(sheet: Worksheet) -> None:
    """Makes a marked entry a candidate if it would be due without its marker, so that it gets a SKIPPED line."""
    unmarked = _apply_counts_and_ages(sheet.items, sheet.policy, sheet.now, {})
    for index in sheet.uncounted:
        reason = unmarked.reasons[index]
        is_its_own = reason in (Reason.MAX_AGE, Reason.FUTURE, Reason.UNRANKED) or not unmarked.stays(index)
        sheet.reasons[index] = reason if is_its_own else Reason.KEEP_MARKER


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
