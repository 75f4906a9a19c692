"""Lists what one policy's plan would free, in the order in which `purge --free` takes it."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import groupby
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
    targets: list[str]
    weight: Weight
    origins: Sequence[str] = ()
    """Where entries of the trash came from."""


class Offers:
    """Takes a plan that was made without `max_delete`, and stops each root at that of the configured policy."""

    def __init__(self, plan: Plan, configured: Policy) -> None:
        self._plan, self._configured = plan, configured
        self.is_capped = False
        self.lots: list[Lot] = []
        for root in roots_asked(plan):
            items = sorted(self._items(root), key=lambda lot: lot[0].tier)
            due = sum(count for lot, count in items if lot.tier is Tier.DUE)
            total = len(root.inventory) - len(root.inventory.items.companions())
            if not self._may_go(due, total, root):
                continue  # a run would abort here
            self.lots += self._trash(root)
            going = 0
            for lot, count in items:
                if not self._may_go(going := going + count, total, root):
                    break
                self.lots += [lot] if lot.targets else []

    def _may_go(self, count: int, total: int, root: RootPlan) -> bool:
        try:
            max_delete.check(count, total, self._configured, root.inventory.root)
        except AbortError:
            self.is_capped = True
            return False
        return True

    def _items(self, root: RootPlan) -> Iterator[tuple[Lot, int]]:
        """Yields each lot with its number of items. One that would only move to the trash has no targets."""
        inventory, companions = root.inventory, set(root.inventory.items.companions())
        for time, _, family in due_families(root):
            tier = Tier.KEPT if root.decision.reasons[family[0]] == Reason.MIN_FREE else Tier.DUE
            targets = [] if root.goes_to_trash(family[0]) else list(map(inventory.target, family))
            lot = Lot(tier, time, self._plan.name, targets, combined(map(inventory.weigh, family)))
            yield lot, sum(index not in companions for index in family)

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
