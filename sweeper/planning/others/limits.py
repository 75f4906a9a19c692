"""Tells how far a limit can go, and how far it overrides the keep rules of other policies."""

import os
from collections.abc import Collection, Container, Iterator, Mapping

from sweeper.config.policy import KEEP_RULES
from sweeper.core.decision import LIMITS, Reason
from sweeper.core.inventory import Inventory
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.rules.judge import judge
from sweeper.core.rules.limits import Evictable
from sweeper.core.weight import Weight
from sweeper.host.context import RunContext
from sweeper.planning.free_space import shortfall


def at_most(inventory: Inventory, context: RunContext) -> RootPlan:
    """Returns the plan of a limit in bytes that takes all that it may, now or once a trash has expired."""
    lasting = {index: veto for index, veto in inventory.early_vetoes.items() if not veto.is_deferred}
    offer = Evictable(judge(inventory.items, context.policy, context.now, lasting, inventory.weigh), lambda _: Weight())
    for _, index in offer.oldest_first():
        offer.take(index, Reason.MAX_TOTAL_SIZE)
    return RootPlan(inventory, offer.outcome())


def taken_by_limits(
    plan: Plan, kept: Mapping[str, Collection[int]], bound: Mapping[str, Container[int]]
) -> dict[str, set[int]]:
    """Returns those of the `kept` entries that the limits need. The `bound` ones stay in any case. All are by root.

    An entry that has expired does not have a limit as its reason, although the limit has counted on it.
    """
    if plan.policy.emergency:  # each policy gives from its own items, and only as far as it says itself
        return {root.inventory.root: set() for root in plan.roots}
    taken = {root.inventory.root: _over_the_limits(plan, root, kept[root.inventory.root]) for root in plan.roots}
    disks: dict[int, list[RootPlan]] = {}
    for root in plan.roots:
        if root.is_short_of_space:
            disks.setdefault(os.stat(root.inventory.root).st_dev, []).append(root)
    for roots in disks.values():
        rest = {root.inventory.root: set(kept[root.inventory.root]) - taken[root.inventory.root] for root in roots}
        for path, index in _for_free_space(plan, roots, rest, bound):
            taken[path].add(index)
    return taken


def _over_the_limits(plan: Plan, root: RootPlan, kept: Collection[int]) -> set[int]:
    inventory, policy = root.inventory, plan.policy
    found = {index for index in kept if root.decision.reasons[index] in LIMITS}
    if len(found) < len(kept) and (policy.max_count or policy.max_total_size):
        limits_only = policy.model_copy(update=dict.fromkeys(KEEP_RULES))
        alone = judge(inventory.items, limits_only, plan.now, inventory.early_vetoes, inventory.weigh)
        found.update(index for index in kept if alone.delete_mask[index])
    return found


def _for_free_space(
    plan: Plan, roots: list[RootPlan], kept: Mapping[str, set[int]], bound: Mapping[str, Container[int]]
) -> Iterator[tuple[str, int]]:
    """Yields kept entries, oldest first, for as long as the others that go do not free enough."""
    if not any(kept.values()) or not (target := plan.policy.min_free):
        return
    size, inodes = shortfall(roots[0].inventory.root, target)
    going = [
        (index in kept[root.inventory.root], root.inventory.items.times[index], number, index)
        for number, root in enumerate(roots)
        for index, goes in enumerate(root.delete_mask)
        if goes and index not in bound[root.inventory.root]
    ]
    for is_kept, _, number, index in sorted(going):
        if size <= 0 and inodes <= 0:
            return
        weight = roots[number].inventory.weigh(index)
        size, inodes = size - weight.occupied, inodes - weight.inodes
        if is_kept:
            yield roots[number].inventory.root, index
