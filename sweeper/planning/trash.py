"""Plans the deletion of trash: when its time is up, and sooner when the disk is short of space."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress, count, groupby
from operator import itemgetter

from sweeper.core.batch import Batch
from sweeper.core.inventory import BATCH_BYTES, ENTRY_BYTES, TrashListing
from sweeper.core.plan import Plan, RootPlan
from sweeper.core.rules.ties import families_in_order
from sweeper.core.verbs import Verb
from sweeper.core.weight import Freed, Weight, combined
from sweeper.planning.stages import joinable, ties_of
from sweeper.stores.interface import Scan


def add_expiry(plan: Plan) -> None:
    """Fills in each root's `expiry`."""
    for root in plan.roots:
        if not root.takes_extra_steps:
            continue
        for trashed in root.inventory.trash:
            if trashed.expires <= plan.now and isinstance(listing := trashed.read(), TrashListing):
                root.expiry += expiry_of(listing, range(len(listing.origins)))


def expiry_of(listing: TrashListing, positions: Iterable[int]) -> Iterator[Batch]:
    for veto, run in groupby(positions, listing.objections.get):
        yield Batch(verb=Verb.EXPIRE, listing=listing, positions=(), veto=veto, ties=listing.ties).part(list(run))


def bookkeeping(root: RootPlan, scan: Scan) -> Callable[[int], int]:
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
        sum(map(bookkeeping(root, scan), compress(count(), root.delete_mask)))
        + root.delete_mask.count(1) * line_bytes
        + BATCH_BYTES
        for root in roots
        if 1 in root.delete_mask
    )


def make_room(
    roots: Sequence[RootPlan], scan: Scan, now: float, size: int, inodes: int, line_bytes: int
) -> tuple[int, int] | None:
    """Takes the oldest trash, and then has the oldest due items deleted outright, until enough space is freed.

    Returns None if that is enough. Otherwise returns the bytes and inodes to be freed in all, by that trash and the
    due items too. `line_bytes` is what a line in the audit log costs on this filesystem.
    """
    need = _Need(size, inodes, line_bytes)
    for batch in (batch for root in roots for batch in root.expiry if not batch.veto):
        need.add(batch.listing.weigh(batch.positions), len(batch.positions))
    to_move = cost_of_moving(roots, scan, line_bytes)
    need.size += to_move
    _take_trash([root for root in roots if root.takes_extra_steps], now, need)
    rest = need.size - to_move, need.inodes
    costs = {id(root): bookkeeping(root, scan) for root in roots}
    # Before any item that the rules keep: it would be absurd to delete that, and keep an older one in the trash.
    for _, root, family in heapq.merge(*map(due_families, roots), key=itemgetter(0)):
        if need.is_met:
            break
        root.outright.update(family)
        for index in family:
            need.add(root.inventory.weigh(index), lines=0)
            need.size -= costs[id(root)](index)
    return None if need.is_met else rest


def leaving(roots: Sequence[RootPlan]) -> Weight:
    """Returns the weight of all the trash that goes."""
    batches = (batch for root in roots for batch in (*root.expiry, *(batch for _, batch in root.early_expiry)))
    return combined(batch.listing.weigh(batch.positions) for batch in batches if not batch.veto)


def weights(roots: Sequence[RootPlan]) -> Iterator[Weight]:
    """Yields the weight of each batch in the trash, without what must stay."""
    for listing in filter(None, (trashed.read() for root in roots for trashed in root.inventory.trash)):
        yield listing.weigh([each for each in range(len(listing.names())) if each not in listing.objections])


class _Need:
    def __init__(self, size: int, inodes: int, line_bytes: int) -> None:
        self.size, self.inodes, self._line_bytes = size, inodes, line_bytes
        self.freed = Freed()

    @property
    def is_met(self) -> bool:
        return self.freed.bytes >= self.size and self.freed.inodes >= self.inodes

    def add(self, weight: Weight, lines: int) -> None:
        self.freed.add(weight)
        self.size += lines * self._line_bytes


def _take_trash(roots: Sequence[RootPlan], now: float, need: _Need) -> None:
    """Goes in the order of trashing, in which a set's members follow each other and a chain's newest comes first."""
    waiting = [(trashed, root) for root in roots for trashed in root.inventory.trash if trashed.expires > now]
    last_set = None
    for trashed, root in sorted(waiting, key=lambda pair: pair[0].time):
        if need.is_met and not last_set:
            return
        if not isinstance(listing := trashed.read(), TrashListing):
            continue
        positions: list[int] = []
        for family in listing.families():
            its_set = (listing.run, listing.ties[family[0]]) if listing.ties else None
            if family[0] not in listing.objections and ((its_set and its_set == last_set) or not need.is_met):
                need.add(listing.weigh(family), len(family))
                positions += family
                last_set = its_set
            elif its_set != last_set:
                last_set = None
        root.early_expiry += [(trashed.time, batch) for batch in expiry_of(listing, positions)]


def due_families(root: RootPlan) -> Iterator[tuple[float, RootPlan, list[int]]]:
    """Yields each item that goes with its companions, oldest first."""
    return ((time, root, family) for time, _, family in families_in_order(root.decision.items, root.delete_mask))
