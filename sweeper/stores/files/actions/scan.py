"""The scan of a policy that compresses or moves."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

from sweeper.config.policy import PathsPolicy
from sweeper.core.batch import Batch
from sweeper.core.inventory import Inventory, Selection
from sweeper.core.objection import Objection
from sweeper.core.plan import Plan
from sweeper.core.verbs import Verb
from sweeper.guards.facts import GuardContext, Root
from sweeper.host.context import RunContext
from sweeper.linux import landlock
from sweeper.stores.files.actions import other_policies
from sweeper.stores.files.actions.actor import FateActor
from sweeper.stores.files.actions.destination import Destination
from sweeper.stores.files.actions.obstacles import HARD_LINKED, is_linked, obstacles_to
from sweeper.stores.files.enclosing import EnclosingItems
from sweeper.stores.files.file_actor import FileActor, Job
from sweeper.stores.files.file_scan import FileScan
from sweeper.stores.files.listing import PathListing
from sweeper.stores.files.visit import Findings

# Copying is slow, so even a few items are worth sharing among the workers.
_ITEMS_PER_BATCH = 64
_BYTES_PER_BATCH = 8 << 20


class FateScan(FileScan):
    def __init__(self, policy: PathsPolicy, context: RunContext) -> None:
        self._fate = Verb[policy.action.upper()]
        self._destination = Destination.of(policy, context.host.root_limits.boundary) if policy.move_to else None
        self._renamed: set[str] = set()
        self._checked: set[str] = set()
        super().__init__(policy, context, self._spare_for_others if self._fate is Verb.COMPRESS else None)
        if policy.takes_kept_items:  # a limit must know what cannot go, to take the next item instead
            for inventory in self.result.inventories:
                inventory.veto(self._obstacles(inventory, b"\1" * len(inventory)))

    def check_deletion_set(self, inventory: Inventory, delete_mask: bytearray) -> dict[int, Objection]:
        return super().check_deletion_set(inventory, delete_mask) | self._obstacles(inventory, delete_mask)

    def _obstacles(self, inventory: Inventory, mask: bytes | bytearray) -> dict[int, Objection]:
        """Objects to what would have to overwrite something, or be parted from a hard link.

        It looks only once, since later sets are only smaller.
        """
        if inventory.root in self._checked:
            return {}
        self._checked.add(inventory.root)
        found: dict[int, Objection] = {}
        for listing, positions in inventory.select(mask):
            assert isinstance(listing, PathListing)
            if listing.remnant:
                continue
            if inventory.root not in self._renamed:
                found |= {listing.start + each: HARD_LINKED for each in positions if is_linked(listing, each)}
            names = Batch(listing=listing, positions=positions).names()
            for offset, objection in obstacles_to(listing, names, self._fate, self._destination).items():
                found[listing.start + positions[offset]] = objection
        return found

    def batches(self, inventory: Inventory, selection: Selection) -> Iterator[Batch]:
        destination, root = self._destination, self._found[inventory.root][0]
        frees_space = destination is not None and destination.is_on_another_disk(root)
        for batch in super().batches(inventory, selection):
            if isinstance(batch.listing, PathListing) and batch.listing.remnant:
                yield batch  # its deletion began before the policy had this action
                continue
            rest: Batch | None = replace(batch, verb=self._fate, frees_space=frees_space)
            while rest:
                first, rest = rest.split(len(rest.positions) if root.path in self._renamed else _share_to_copy(rest))
                yield first

    def open(
        self, plan: Plan, job: Job | None = None, rights: int = landlock.REMOVE, bundled: bool = True
    ) -> FileActor:
        return FateActor(plan, self._context, self.guard_context, self._destination, self._renamed)

    def _spare_for_others(self, root: Root, findings: Findings, enclosing: EnclosingItems) -> None:
        for listing in findings.listings if enclosing else ():
            other_policies.protect(listing, enclosing, self._context.name)

    def _check_root(self, root: Root, guard_context: GuardContext) -> None:
        super()._check_root(root, guard_context)
        if self._destination:
            self._destination.check_root(root, self._policy)
            if self._destination.can_rename_from(root):
                self._renamed.add(root.path)


def _share_to_copy(batch: Batch) -> int:
    """Returns how many of a batch's first entries make a worker's share."""
    sizes = accumulate(batch.listing.weigh([position]).bytes for position in batch.positions[:_ITEMS_PER_BATCH])
    return max(sum(size <= _BYTES_PER_BATCH for size in sizes), 1)
