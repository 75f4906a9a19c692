"""Lists what one policy's plan would free, in the order in which `purge --free` takes it, and notes what is taken."""

import heapq
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from enum import IntEnum
from itertools import chain, compress, count, groupby
from operator import and_, attrgetter, xor
from typing import NamedTuple

from sweeper.config.policy import Policy
from sweeper.core.batch import Batch
from sweeper.core.decision import TIED, Reason, mask_of
from sweeper.core.listing import TrashListing
from sweeper.core.plan import Plan, RootPlan, Stage, Step
from sweeper.core.rules.ties import families_in_order
from sweeper.core.verbs import Verb
from sweeper.core.weight import Weight, combined
from sweeper.guards import policy_guards
from sweeper.planning.free_space import roots_asked


class Tier(IntEnum):
    TRASH = 0
    DUE = 1
    EARLY = 2


class Lot(NamedTuple):
    """Entries that go together."""

    tier: Tier
    time: float
    policy: str
    place: RootPlan | TrashListing
    entries: Sequence[int]
    """Indexes in a root, or positions in a batch of the trash."""
    weight: Weight

    @property
    def targets(self) -> list[str]:
        if isinstance(place := self.place, RootPlan):
            return list(map(place.inventory.target, self.entries))
        return [place.prefix + place.name_at(each) for each in self.entries]

    @property
    def origins(self) -> list[str]:
        """Where entries of the trash came from."""
        assert isinstance(self.place, TrashListing)
        return [self.place.origins[each] for each in self.entries]


TURN = attrgetter("tier", "time")
"""The order in which lots are taken."""


class Offers:
    """Takes a plan that was made without `max_delete`, and stops each root at that of the configured policy."""

    def __init__(self, plan: Plan, configured: Policy) -> None:
        self._plan, self._configured = plan, configured
        self.is_capped = False
        self.has_more = False
        """`lots` was left before its end."""
        self.counts = Counter[Tier]()
        """The entries that are taken."""
        self.last_turn = Tier.TRASH, 0.0
        self._taken = {id(root): bytearray(len(root.inventory)) for root in plan.roots}
        self._trash: list[Lot] = []

    def lots(self) -> Iterator[Lot]:
        """Yields each item with its companions. There can be a million, so do not collect them."""
        self.has_more = True
        yield from heapq.merge(*map(self._lots_in, roots_asked(self._plan)), key=TURN)
        self.has_more = False

    def in_bulk(self) -> list[Lot] | None:
        """Returns all that `lots` would yield, a root's tier at a time. None if items have to be looked at singly."""
        if not self._is_plain:
            return None
        found: list[Lot] = []
        for root in roots_asked(self._plan):
            found += self._trash_in(root)
            for tier, mask in _tiers(root).items():
                if entries := array("q", compress(count(), mask)):
                    newest, weight = max(compress(root.decision.items.times, mask)), root.inventory.weigh_all(mask)
                    found.append(Lot(tier, newest, self._plan.name, root, entries, weight))
        return None if any(lot.weight.links for lot in found) else found

    @property
    def _is_plain(self) -> bool:
        """Whether any of its items can go in any number, and frees its space at once."""
        has_chains = any(root.decision.items.chains for root in self._plan.roots)
        return not has_chains and self._configured.max_delete is None and not Verb.of(self._configured).is_undoable

    def take(self, lot: Lot) -> None:
        self.counts[lot.tier] += len(lot.entries)
        self.last_turn = max(self.last_turn, TURN(lot))
        if lot.tier is Tier.TRASH:
            self._trash.append(lot)
            return
        taken = self._taken[id(lot.place)]
        for index in lot.entries:
            taken[index] = 1

    def plan_of_taken(self) -> Plan | None:
        """Returns the plan that does just what was taken. None if only a new scan can tell what else changes."""
        plan, trash = self._plan, sum(len(lot.entries) for lot in trash_lots("", self._plan.extra_steps))
        is_all = all(self._taken[id(root)] == root.delete_mask for root in plan.roots)
        if is_all and self.counts[Tier.TRASH] == trash and not self.is_capped:
            return plan
        if not self._is_plain or plan.extra_steps or plan.aborts or any(map(_has_dependents, plan.roots)):
            return None
        roots = {id(root): _narrowed(root, self._taken[id(root)]) for root in plan.roots}
        steps = []
        for root, batch in plan.steps():
            taken = self._taken[id(root)]
            if positions := array("I", (each for each in batch.positions if taken[batch.index_of(each)])):
                steps.append(Step(roots[id(root)], batch.part(positions)))
        # It is only shown. The run plans again, and takes no more than this.
        return replace(plan, roots=tuple(roots.values()), stages=[Stage(steps)])

    def taken(self) -> Iterator[Iterable[str]]:
        """Yields the targets, in groups."""
        yield chain.from_iterable(lot.targets for lot in self._trash)
        for root in self._plan.roots:
            yield from (targets for _, _, targets in root.inventory.picked_by_listing(self._taken[id(root)]))

    def _lots_in(self, root: RootPlan) -> Iterator[Lot]:
        inventory, companions = root.inventory, set(root.inventory.items.companions())
        tiers, left = _tiers(root), policy_guards.most_deletions(inventory.count_items(), self._configured)
        if tiers[Tier.DUE].count(1) - sum(tiers[Tier.DUE][index] for index in companions) > left:
            self.is_capped = True
            return  # a run would abort here
        yield from sorted(self._trash_in(root), key=lambda lot: lot.time)
        for tier, mask in tiers.items():
            for time, head, family in families_in_order(root.decision.items, mask):
                left -= len(family) - len(companions.intersection(family))
                if left < 0:
                    self.is_capped = True
                    return
                if not root.goes_to_trash(head):
                    weight = combined(map(inventory.weigh, family)) if family[1:] else inventory.weigh(family[0])
                    yield Lot(tier, time, self._plan.name, root, family, weight)

    def _trash_in(self, root: RootPlan) -> Iterator[Lot]:
        return trash_lots(self._plan.name, (batch for its_root, batch in self._plan.steps() if its_root is root))


def _has_dependents(root: RootPlan) -> bool:
    """Whether anything stays or goes for the sake of something else."""
    is_tied = root.other_ties or any(reason in root.decision.reasons for reason in TIED)
    return bool(root.vetoes or root.inventory.has_links or is_tied)


def _narrowed(root: RootPlan, taken: bytearray) -> RootPlan:
    rule_reasons = bytearray(root.decision.rule_reasons)
    for index in compress(count(), map(xor, root.delete_mask, taken)):
        rule_reasons[index] = Reason.NOT_ASKED
    return replace(root, decision=root.decision.given(rule_reasons, root.decision.vetoes))


def _tiers(root: RootPlan) -> dict[Tier, bytes]:
    """Splits `delete_mask`."""
    early = bytes(map(and_, root.delete_mask, mask_of(root.decision.reasons, Reason.MIN_FREE)))
    return {Tier.DUE: bytes(map(xor, root.delete_mask, early)), Tier.EARLY: early}


def trash_lots(policy: str, batches: Iterable[Batch]) -> Iterator[Lot]:
    """Yields what some batches delete from the trash. An entry goes with its companions, and the rest of its set."""
    for batch in batches:
        if isinstance(listing := batch.listing, TrashListing) and batch.verb.is_final and not batch.veto:
            for _, run in groupby(
                batch.positions, lambda each: listing.ties.get(each) or listing.owners.get(each, each)
            ):
                family = list(run)
                yield Lot(Tier.TRASH, listing.trashed, policy, listing, family, listing.weigh(family))
