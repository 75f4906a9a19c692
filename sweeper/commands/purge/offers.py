"""Lists what one policy's plan would free, in the order in which `purge --free` takes it."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import chain, groupby
from typing import NamedTuple

from sweeper.config.policy import Policy
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.reasons import Reason
from sweeper.core.trash import TrashListing
from sweeper.core.verbs import Verb
from sweeper.core.weight import Weight, combined
from sweeper.errors import AbortError
from sweeper.guards import max_delete
from sweeper.planning.free_space import roots_asked
from sweeper.planning.trash import due_families


class Tier(IntEnum):
    TRASH = 0
    DUE = 1
    KEPT = 2


class Lot(NamedTuple):
    """Entries that only go together."""

    tier: Tier
    time: float
    policy: str
    targets: Sequence[str]
    weight: Weight
    origins: Sequence[str] = ()
    """Where entries of the trash came from."""
    items: int = 0
    """What `max_delete` counts: the entries in the root, but for companions."""


class Offers:
    """Takes a plan that was made without `max_delete`, and stops each root at that of the configured policy."""

    def __init__(self, plan: Plan, configured: Policy) -> None:
        self._plan, self._configured = plan, configured
        self.is_capped = False
        self.lots: list[Lot] = []
        for root in roots_asked(plan):
            tiers: dict[Tier, list[Lot]] = {Tier.DUE: [], Tier.KEPT: []}
            for lot in self._items(root):
                tiers[lot.tier].append(lot)
            total = len(root.inventory) - len(root.inventory.items.companions())
            if not self._may_go(sum(lot.items for lot in tiers[Tier.DUE]), total, root):
                continue  # a run would abort here
            self.lots += self._trash(root)
            going = 0
            for lot in chain(*tiers.values()):
                going += lot.items
                if configured.max_delete is not None and not self._may_go(going, total, root):
                    break
                if lot.targets:
                    self.lots.append(lot)

    def _may_go(self, count: int, total: int, root: RootPlan) -> bool:
        try:
            max_delete.check(count, total, self._configured, root.inventory.root)
        except AbortError:
            self.is_capped = True
            return False
        return True

    def _items(self, root: RootPlan) -> Iterator[Lot]:
        """A lot that would only move to the trash has no targets."""
        inventory, companions = root.inventory, set(root.inventory.items.companions())
        for time, _, family in due_families(root):
            tier = Tier.KEPT if root.decision.reasons[family[0]] == Reason.MIN_FREE else Tier.DUE
            targets = () if root.goes_to_trash(family[0]) else tuple(map(inventory.target, family))
            weight = combined(map(inventory.weigh, family)) if family[1:] else inventory.weigh(family[0])
            yield Lot(
                tier, time, self._plan.name, targets, weight, items=len(family) - len(companions.intersection(family))
            )

    def _trash(self, root: RootPlan) -> Iterator[Lot]:
        steps = (batch for stage in self._plan.stages for its, batch in stage.steps if its is root)
        for batch in steps:
            if batch.verb is Verb.EXPIRE and not batch.veto and isinstance(batch.listing, TrashListing):
                yield from trash_lots(self._plan.name, batch.listing, list(batch.positions))


def trash_lots(policy: str, listing: TrashListing, positions: list[int]) -> Iterator[Lot]:
    """An entry goes with its companions, and with the rest of its set."""
    names = listing.names()
    for _, run in groupby(positions, lambda each: listing.ties.get(each) or listing.owners.get(each, each)):
        family = list(run)
        targets = [listing.prefix + names[each] for each in family]
        origins = [listing.origins[each] for each in family]
        yield Lot(Tier.TRASH, listing.trashed, policy, targets, listing.weigh(family), origins)
