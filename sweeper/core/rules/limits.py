"""`max_count`, `max_total_size` and `min_free`: take the oldest items, even ones that a keep rule holds."""

import heapq
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, compress, islice
from math import inf
from operator import itemgetter

from sweeper.core.decision import CANDIDATES, SURVIVORS, Decision, Reason, Series, Worksheet, flipped
from sweeper.core.rules import floors, ties
from sweeper.core.veto import Veto
from sweeper.core.weight import Freed, Need, Weight, combined

# An item that only a floor holds uses no place, or adding the floor would push another item out.
_COUNTED = tuple(reason for reason in SURVIVORS if reason not in (Reason.MIN_AGE, Reason.MIN_KEEP))


def apply_max_count(sheet: Worksheet, series: Series, vetoes: Mapping[int, Veto], limit: int) -> None:
    items = sheet.items
    kept = {*sheet.with_reason(series.valid, *_COUNTED), *series.first}
    # An item that cannot go for now still takes room. A pinned one is on top of the limit: it gets a SKIPPED line.
    stuck = {i for i in series.valid if i in vetoes and not vetoes[i].is_pin} if vetoes else set()
    if (excess := len(kept | stuck) - limit) <= 0:
        return
    min_keep = floors.newest_for_min_keep(sheet, kept)
    # One that `min_age` holds has its turn too: under `order_by`, a higher one would otherwise go in its place.
    lowest = islice(items.ranked(kept - stuck - min_keep - sheet.protected, newest_first=False), excess)
    taken = list(floors.open_to_limits(sheet, list(lowest)))
    # Links are not counted, so nothing else would ever take those that the series has left behind.
    passed = max((items.order[index] for index in taken if index not in vetoes), default=float("-inf"))
    taken += [link for link in floors.open_to_limits(sheet, series.links) if items.order[link] < passed]
    for index in taken:
        sheet.reasons[index] = Reason.MAX_COUNT


def over_max_count(decision: Decision, series: Series, limit: int) -> int:
    """Returns how many items over the limit survive. What only a pin or a chain keeps is not counted."""
    vetoes, reasons = ties.with_sets(decision.items, decision.vetoes.by_entry), decision.reasons
    surviving = [i for i in series.valid if not decision.delete_mask[i] and reasons[i] != Reason.CHAIN_START]
    surviving = [index for index in surviving if index not in decision.vetoes.quiet]
    due = (index for index in surviving if not decision.stays(index) or reasons[index] == Reason.SET_BY)
    pinned = sum(index in vetoes and vetoes[index].is_pin for index in due)
    return max(len(surviving) - pinned - limit, 0)


class Evictable:
    """What a limit in bytes may take from one root: all that no floor and no guard holds."""

    def __init__(
        self, decision: Decision, weigh: Callable[[int], Weight], weigh_all: Callable[[bytes], Weight] | None = None
    ) -> None:
        self._weigh_all = weigh_all or (lambda mask: combined(map(weigh, compress(range(len(mask)), mask))))
        self._before, self._weigh, self._reasons = decision, weigh, bytearray(decision.rule_reasons)
        self.decision = _without_deferrals(decision)
        """What the limit starts from. It never shows what is taken: `outcome` does."""
        self._guarded = ties.with_sets(decision.items, self.decision.vetoes.by_entry)
        self._companions: dict[int, list[int]] = {}
        for companion, owner in decision.items.owners.items():
            self._companions.setdefault(owner, []).append(companion)

    def oldest_first(self) -> Iterator[tuple[float, int]]:
        """Yields each item with the time by which it competes with those of other roots."""
        decision = self.decision
        offered: Iterable[int] = chain.from_iterable(
            floors.open_to_limits(decision, series.members, self._guarded, min_keep)
            for series in decision.open_series()
            for min_keep in [floors.newest_for_min_keep(decision, floors.survivors(decision, series))]
        )
        if decision.items.chains:
            offered = ties.free_of_chains(decision, set(offered), self._guarded)
        yield from ties.removal_order(decision.items, array("q", offered))

    def take(self, index: int, reason: Reason) -> Weight:
        """Makes an item a candidate, and returns the weight of all that goes with it."""
        if self._reasons[index] not in CANDIDATES:  # else it is due, and has only stayed for the sake of another
            self._reasons[index] = reason
        if not self.decision.items.chains:
            return self.weigh_family(index)
        released = list(self._released_by(index))
        for each in released:
            self._reasons[each] = reason
        return combined(map(self.weigh_family, (index, *released)))

    def give_back(self, index: int) -> None:
        self._reasons[index] = self._before.rule_reasons[index]

    def outcome(self) -> Decision:
        """Returns the decision with all that has been taken."""
        before = self._before
        return before if self._reasons == before.rule_reasons else before.given(self._reasons, before.vetoes)

    def future_weight(self) -> Weight:
        """Returns the weight of what is dated in the future. It stays, and must push nothing else out."""
        return combined(map(self.weigh_family, self.decision.future))

    def weigh_family(self, index: int) -> Weight:
        companions = self._companions.get(index)
        return combined(map(self._weigh, (index, *companions))) if companions else self._weigh(index)

    def all_it_may_take(self) -> Iterator[Weight]:
        """Yields the weight of each entry that is due, and of each item that it could take besides."""
        mask = self.decision.delete_mask
        yield from map(self._weigh, compress(range(len(mask)), mask))
        for _, index in self.oldest_first():
            yield from map(self.weigh_family, (index, *self._released_by(index)))

    def _released_by(self, index: int) -> Iterator[int]:
        return ties.released_by(self.decision, index, self._guarded)

    def weight(self, *, deleted: bool) -> Weight:
        """Returns the weight of what goes without the limit, or of what survives."""
        mask = self.decision.delete_mask
        return self._weigh_all(mask if deleted else flipped(mask))


def _without_deferrals(decision: Decision) -> Decision:
    """Lifts the vetoes that only wait for a trash inside an item, or a newer item would go in its place."""
    vetoes = decision.vetoes
    lasting = {index: veto for index, veto in vetoes.by_entry.items() if not veto.is_deferred}
    if len(lasting) == len(vetoes.by_entry):
        return decision
    return decision.given(decision.rule_reasons, replace(vetoes, by_entry=lasting))


def apply_max_total_size(offer: Evictable, limit: int) -> Decision:
    surviving = offer.weight(deleted=False)
    future = offer.future_weight().bytes
    excess = surviving.occupied - future - limit
    names_left = Counter(inode for inode, _, _ in surviving.links)
    oldest_first = offer.oldest_first()
    while excess > 0 and (oldest := next(oldest_first, None)):
        weight = offer.take(oldest[1], Reason.MAX_TOTAL_SIZE)
        excess -= weight.bytes
        for inode, _, size in weight.links:
            names_left[inode] -= 1
            excess -= 0 if names_left[inode] else size
    return replace(offer.outcome(), excess_bytes=max(excess + future, 0))


def apply_min_free(offers: Sequence[Evictable], need: Need, is_alone: bool = True) -> None:
    """Takes the oldest items across the roots on one filesystem, until they and the due ones meet a need.

    An item whose space another name would keep stays, if the policy `is_alone`: otherwise another may give that name.
    """
    for offer in offers:
        need.take(offer.weight(deleted=True), offer.decision.delete_mask.count(1))
    future = combined(offer.future_weight() for offer in offers)
    linked, oldest_first = [], heapq.merge(*map(_with_times, offers), key=itemgetter(0))
    # Nothing is sorted if what is due is enough.
    while need.exceeds(future) and (oldest := next(oldest_first, None)):
        _, offer, index = oldest
        need.take(weight := offer.take(index, Reason.MIN_FREE), lines=1)
        # A member of a chain that stayed would keep all before it.
        if weight.links and is_alone and not offer.decision.items.chains:
            if need.wanted.inodes > 0 and weight.inodes:
                continue  # it frees some of the inodes that are missing
            linked.append((offer, index, weight))
    for offer, index, weight in linked:
        if need.gains_nothing_from(weight):
            offer.give_back(index)
            need.cost -= need.line_bytes


def can_help(weights: Iterable[Weight], missing: tuple[int, int], free: tuple[float, int]) -> bool:
    """Whether some items would free a tenth of the bytes or inodes that are missing, or as many as are free now."""
    freed = Freed()
    enough = [
        min(its_missing / 10, its_free) if its_missing > 0 else inf
        for its_missing, its_free in zip(missing, free, strict=True)
    ]
    for weight in weights:
        freed.add(weight)
        if (freed.bytes and freed.bytes >= enough[0]) or (freed.inodes and freed.inodes >= enough[1]):
            return True
    return False


def _with_times(offer: Evictable) -> Iterator[tuple[float, Evictable, int]]:
    return ((time, offer, index) for time, index in offer.oldest_first())
