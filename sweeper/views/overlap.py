"""Finds policies that select the same items, and says what will come of it."""

import os
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from itertools import combinations, pairwise, product

from sweeper._text import escape, plural, with_parents
from sweeper.config.narrowing import is_narrower
from sweeper.core.plan import Plan
from sweeper.core.verbs import Verb
from sweeper.linux.trace import is_within
from sweeper.stores.registry import describe

_NARROW = "narrow one with match, exclude or where"


class Overlaps:
    def __init__(self, plans: Sequence[Plan]) -> None:
        self._plans, self._policies = plans, {plan.name: plan.policy for plan in plans}
        self._roots = {plan.name: [root.inventory.root for root in plan.roots] for plan in plans}
        self._of_same_item = cache(self._consequence)

    def warnings(self) -> Iterator[str]:
        counts: Counter[tuple[frozenset[str], str]] = Counter()
        examples: dict[tuple[frozenset[str], str], str] = {}
        for target, pair, consequence in self._shared_items():
            counts[pair, consequence] += 1
            examples.setdefault((pair, consequence), target)
        for (pair, consequence), count in counts.items():
            found = f"{plural(count, 'item')}, such as {escape(examples[pair, consequence])}"
            yield f"{' and '.join(sorted(pair))} select the same items ({found}); {consequence}"
        reported = {pair for pair, _ in counts}
        for one, other in self._identical_selections():
            if frozenset((one, other)) not in reported:
                yield f"{one} and {other} select the same items; {self._of_same_item(one, other)}"

    def _shared_items(self) -> Iterator[tuple[str, frozenset[str], str]]:
        """Yields each item that two policies share, with their names and the consequence.

        An item inside another policy's item counts too, since a directory goes whole.
        """
        plans = _neighbours(self._plans)
        needed = {plan.name: _needed_paths(plan) for plan in plans}
        selected_by: dict[str, tuple[str, ...]] = {}
        for plan in plans:
            alone = (plan.name,)
            for target in _targets(plan):
                selected_by[target] = selected_by[target] + alone if target in selected_by else alone
        for target, names in selected_by.items():
            found = {frozenset(pair): self._of_same_item(*pair) for pair in combinations(sorted(set(names)), 2)}
            for parent in with_parents(target)[1:]:
                for outer, inner in product(selected_by.get(parent, ()), names):
                    if outer != inner:
                        consequence = self._of_nested_item(outer, inner, is_needed=parent in needed[inner])
                        found.setdefault(frozenset((outer, inner)), consequence)
            yield from ((target, pair, consequence) for pair, consequence in found.items())

    def _consequence(self, one: str, other: str) -> str:
        if consequence := self._of_review(one, other):
            return consequence
        policies = self._policies
        if Verb.of(policies[one]).keeps_data or Verb.of(policies[other]).keeps_data:
            return f"each acts without regard to the other's keep rules, so {_NARROW}"
        for first, second in ((one, other), (other, one)):
            roots = [(a, b) for a, b in product(self._roots[first], self._roots[second]) if _are_nested(a, b)]
            if roots and all(is_narrower(policies[first], a, policies[second], b) for a, b in roots):
                return f"{first} is narrower, and so decides when they go"
        return f"neither is narrower, so they stay until both let them go; {_NARROW}"

    def _of_nested_item(self, outer: str, inner: str, is_needed: bool) -> str:
        if is_needed:
            return f"{outer} never deletes the directory around them, since {inner} needs it; exclude it from {outer}"
        return self._of_review(outer, inner) or (
            f"they lie in items of {outer}, and go with those unless a floor or marker of {inner} keeps them; "
            f"if that is not meant, {_NARROW}"
        )

    def _of_review(self, one: str, other: str) -> str | None:
        """Returns the consequence if just one of two policies is a review policy."""
        policies = self._policies
        if policies[one].review == policies[other].review:
            return None
        review, plain = (one, other) if policies[one].review else (other, one)
        return f"{plain} never deletes them, since {review} leaves them to a person; if that is not meant, {_NARROW}"

    def _identical_selections(self) -> Iterator[tuple[str, str]]:
        """Yields the pairs of policies that will select the same items, even if there are none yet."""
        alike: dict[Hashable, list[str]] = {}
        for name, policy in self._policies.items():
            for source in policy.sources:
                alike.setdefault((policy.kind, source, describe(policy).selection_key()), []).append(name)
        return iter(dict.fromkeys(pair for names in alike.values() for pair in pairwise(sorted(names))))


def _are_nested(one: str, other: str) -> bool:
    return is_within(one, other) or is_within(other, one)


def _needed_paths(plan: Plan) -> set[str]:
    """Returns what the `policy` guard keeps other policies from deleting for this one's sake."""
    return {each for path in describe(plan.policy).required_paths() for each in with_parents(os.path.realpath(path))}


def _neighbours(plans: Sequence[Plan]) -> list[Plan]:
    """Returns the plans with a root in, at or above another's. No others can overlap."""
    owners: dict[str, set[str]] = {}
    for plan in plans:
        for root in plan.roots:
            owners.setdefault(root.inventory.root, set()).add(plan.name)
    close: set[str] = set()
    for path, names in owners.items():
        together = names.union(*(owners.get(parent, ()) for parent in with_parents(path)[1:]))
        if len(together) > 1:
            close |= together
    return [plan for plan in plans if plan.name in close]


def _targets(plan: Plan) -> Iterator[str]:
    for root in plan.roots:
        for listing in root.inventory.listings:
            yield from (listing.prefix + name for name in listing.names() if name)
