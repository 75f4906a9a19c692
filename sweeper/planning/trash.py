"""Plans the deletion of trash: when its time is up, and sooner when the disk is short of space."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import compress, count, groupby
from operator import itemgetter

from sweeper.core.batch import Batch
from sweeper.core.listing import BATCH_BYTES, ENTRY_BYTES, TrashListing
from sweeper.core.plan import RootPlan
from sweeper.core.rules.ties import families_in_order
from sweeper.core.verbs import Verb
from sweeper.core.weight import Need, Weight
from sweeper.planning.stages import joinable, ties_of
from sweeper.stores.interface import Scan


def with_expiry(root: RootPlan) -> RootPlan:
    """Adds the trash whose time is up."""
    if not (root.inventory.trash and root.takes_extra_steps):
        return root
    listings = filter(None, (each.read() for each in root.inventory.trash if each.expires <= root.decision.now))
    return replace(root, expiry=[batch for each in listings for batch in expiry_of(each, range(len(each.origins)))])


def expiry_of(listing: TrashListing, positions: Iterable[int]) -> Iterator[Batch]:
    for veto, run in groupby(positions, listing.vetoes.get):
        yield Batch(verb=Verb.EXPIRE, listing=listing, positions=(), veto=veto, ties=listing.ties).part(list(run))


def _bookkeeping(root: RootPlan, scan: Scan) -> Callable[[int], int]:
    """Returns a function that tells how many bytes the trash needs to take note of an entry."""
    tied, owners = ties_of(root), root.inventory.items.owners
    can_join = joinable(root, scan) if tied else b""

    def cost(index: int) -> int:
        has_own_batch = index in tied and not can_join[index] and index not in owners
        return BATCH_BYTES if has_own_batch else ENTRY_BYTES

    return cost


def cost_of_moving(roots: Sequence[RootPlan], scan: Scan, line_bytes: int) -> int:
    """Returns the bytes that it takes to trash all that is due."""
    return sum(
        sum(map(_bookkeeping(root, scan), compress(count(), root.delete_mask)))
        + root.delete_mask.count(1) * line_bytes
        + BATCH_BYTES
        for root in roots
        if 1 in root.delete_mask
    )


def make_room(roots: Sequence[RootPlan], scan: Scan, need: Need) -> tuple[list[RootPlan], bool]:
    """Takes the oldest trash, and then has the oldest due items deleted outright. Also tells whether that is enough.

    Only the trash is counted into `need`.
    """
    for root in roots:
        for batch in (batch for batch in root.expiry if not batch.veto):
            need.take(batch.listing.weigh(batch.positions), len(batch.positions))
    need.cost += (to_move := cost_of_moving(roots, scan, need.line_bytes))
    early = _take_trash([root for root in roots if root.takes_extra_steps], need)
    with_items, costs = deepcopy(need), {id(root): _bookkeeping(root, scan) for root in roots}
    need.cost -= to_move
    outright = defaultdict[int, set[int]](set)
    # Before any item that the rules keep: it would be absurd to delete that, and keep an older one in the trash.
    for _, root, family in heapq.merge(*map(_due_families, roots), key=itemgetter(0)):
        if not with_items.missing:
            break
        outright[id(root)].update(family)
        for index in family:
            with_items.add(root.inventory.weigh(index))
            with_items.cost -= costs[id(root)](index)
    changed = [replace(root, early_expiry=early[id(root)], outright=outright[id(root)]) for root in roots]
    return changed, not with_items.missing


def weights(roots: Sequence[RootPlan]) -> Iterator[Weight]:
    """Yields the weight of each batch in the trash, without what must stay."""
    for listing in filter(None, (trashed.read() for root in roots for trashed in root.inventory.trash)):
        yield listing.weigh([each for each in range(len(listing.names())) if each not in listing.vetoes])


def _take_trash(roots: Sequence[RootPlan], need: Need) -> defaultdict[int, list[tuple[float, Batch]]]:
    """Returns each root's `early_expiry`, by its `id`.

    It goes in the order of trashing, in which a set's members follow each other and a chain's newest comes first.
    """
    waiting = [(each, root) for root in roots for each in root.inventory.trash if each.expires > root.decision.now]
    taken, last_set = defaultdict[int, list[tuple[float, Batch]]](list), None
    for trashed, root in sorted(waiting, key=lambda pair: pair[0].time):
        if not (need.missing or last_set):
            break
        if not (listing := trashed.read()):
            continue
        positions: list[int] = []
        for family in listing.families():
            its_set = (listing.run, listing.ties[family[0]]) if listing.ties else None
            if family[0] not in listing.vetoes and ((its_set and its_set == last_set) or need.missing):
                need.take(listing.weigh(family), len(family))
                positions += family
                last_set = its_set
            elif its_set != last_set:
                last_set = None
        taken[id(root)] += [(trashed.time, batch) for batch in expiry_of(listing, positions)]
    return taken


def _due_families(root: RootPlan) -> Iterator[tuple[float, RootPlan, list[int]]]:
    """Yields each item that goes with its companions, oldest first."""
    return ((time, root, family) for time, _, family in families_in_order(root.decision.items, root.delete_mask))
