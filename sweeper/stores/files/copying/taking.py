"""The base of the actions that replace an item by a copy. The guards are asked as for a deletion."""

import contextlib
import errno
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import ClassVar

from sweeper._text import escape
from sweeper.config.policy import RootedPolicy
from sweeper.core.batch import Batch, JournalData, Outcome
from sweeper.core.inventory import Inventory, ScanResult
from sweeper.core.veto import Veto
from sweeper.core.weight import combined
from sweeper.errors import cause
from sweeper.guards.facts import GuardContext, Item
from sweeper.host.context import RunContext
from sweeper.host.roots import links_of
from sweeper.linux import landlock
from sweeper.linux.copying import NameAt
from sweeper.linux.cursor import MountError
from sweeper.linux.lease import believable_in
from sweeper.linux.syscalls import rename_new
from sweeper.stores.files.actions.base import ItemAction, SharedState
from sweeper.stores.files.copying.destination import (
    HARD_LINKED,
    Destination,
    blocked_way,
    is_linked,
    obstacle,
    obstacles_to,
)
from sweeper.stores.files.copying.replacing import Replacer
from sweeper.stores.files.copying.steps import Form, recover, staged_directory
from sweeper.stores.files.listing import PathBatch, PathListing
from sweeper.stores.files.renaming import LastLook, Renamer

# Copying is slow, so even a few items are worth sharing among the workers.
_ITEMS_PER_BATCH = 64
_BYTES_PER_BATCH = 8 << 20


class CopyingAction(ItemAction):
    form: ClassVar[Form]
    rights = landlock.COPY
    is_bundled = False
    spans_directories = False

    def __init__(self, policy: RootedPolicy, context: RunContext) -> None:
        super().__init__(policy, context)
        self.destination: Destination | None = None
        """Without one, a copy lies beside its source."""
        self.renamed: set[str] = set()
        """The roots whose items need no copying."""

    def survey(self, result: ScanResult, guard_context: Callable[[], GuardContext]) -> None:
        if self.policy.takes_kept_items:  # a limit must know what cannot go, to take the next item instead
            for inventory in result.inventories:
                inventory.add_vetoes(self._find_obstacles(inventory, b"\1" * len(inventory)))

    def obstacles(self, inventory: Inventory, mask: bytes | bytearray) -> dict[int, Veto]:
        return {} if self.policy.takes_kept_items else self._find_obstacles(inventory, mask)

    def _find_obstacles(self, inventory: Inventory, mask: bytes | bytearray) -> dict[int, Veto]:
        """Vetoes what would have to overwrite something, or be parted from a hard link."""
        found: dict[int, Veto] = {}
        for listing, positions in inventory.select(mask):
            assert isinstance(listing, PathListing)
            if listing.remnant:
                continue
            if inventory.root not in self.renamed:
                found |= {listing.start + each: HARD_LINKED for each in positions if is_linked(listing, each)}
            names = Batch(listing=listing, positions=positions).names()
            for offset, veto in obstacles_to(listing, names, self.form, self.destination).items():
                found[listing.start + positions[offset]] = veto
        return found

    def cut(self, batch: PathBatch) -> Iterator[Batch]:
        root = batch.listing.root
        frees_space = self.destination is not None and self.destination.is_on_another_disk(root)
        rest: Batch | None = replace(batch, verb=self.verb, frees_space=frees_space)
        while rest:
            first, rest = rest.split(len(rest.positions) if root.path in self.renamed else _share_to_copy(rest))
            yield first

    def open(self, shared: SharedState) -> None:
        super().open(shared)
        self._lease_roots = believable_in(shared.roots)

    def describe(self, batch: PathBatch) -> JournalData:
        return super().describe(batch) | {
            "token": batch.token,
            "links": links_of(self.policy, batch.listing.root),
            # What has one of these names already is not this run's, whatever it looks like.
            "taken": list(obstacles_to(batch.listing, batch.names(), self.form, self.destination)),
        }

    def act(self, guard_context: GuardContext, batch: PathBatch) -> Outcome:
        with contextlib.ExitStack() as stack:
            taker = _Taker(self, batch, batch.listing.root.path in self._lease_roots, stack)
            outcome = super().act(guard_context, replace(batch, take=taker.take))
            taker.finish(outcome)
        outcome.again = [replace(each, take=None) for each in outcome.again if isinstance(each, PathBatch)]
        return outcome

    @classmethod
    def recover(cls, names: list[str], note: JournalData) -> Outcome:
        return recover(cls.form, names, note)


def _share_to_copy(batch: Batch) -> int:
    """Returns how many of a batch's first entries make a worker's share."""
    sizes = accumulate(batch.listing.weigh([position]).bytes for position in batch.positions[:_ITEMS_PER_BATCH])
    return max(sum(size <= _BYTES_PER_BATCH for size in sizes), 1)


class _SameName(Renamer):
    """Leaves a family to `copier` if the filesystem will not rename it, as overlayfs and project quotas may."""

    def __init__(self, descriptor: int, path: str, copier: Replacer) -> None:
        super().__init__(descriptor, path)
        self._copier, self._must_copy = copier, False

    def mover(self, prefix: str) -> Callable[[int, str, str], None]:
        def move(directory: int, name: str, _: str) -> None:
            try:
                rename_new(directory, name, name, self._descriptor)
            except OSError as error:
                self._must_copy = error.errno == errno.EXDEV
                raise

        return move

    def new_name(self, prefix: str, name: str) -> str:
        return name

    def move_family(
        self, directory: int, prefix: str, items: Sequence[Item], last_look: LastLook, outcome: Outcome
    ) -> None:
        obstacles = (obstacle(NameAt(self._descriptor, item.name), self._path + "/") for item in items)
        if veto := next(filter(None, obstacles), None):
            outcome.skipped += [(item.name, veto) for item in items]
            return
        self._must_copy, tried = False, Outcome()
        super().move_family(directory, prefix, items, last_look, tried)
        if self._must_copy and not tried.done:
            self._copier.move_family(directory, prefix, items, last_look, outcome)
        else:
            outcome.done += tried.done
            outcome.skipped += tried.skipped
            outcome.failed += tried.failed


class _Taker:
    """Opens the directories only once the guards have passed an item, so that none is made for nothing."""

    def __init__(
        self, action: CopyingAction, batch: PathBatch, trust_leases: bool, stack: contextlib.ExitStack
    ) -> None:
        self._form, self._stop, self._destination = action.form, action.context.stop, action.destination
        self._batch, self._trust_leases, self._stack = batch, trust_leases, stack
        self._renames, prefix = batch.listing.root.path in action.renamed, batch.listing.prefix
        self._path = action.destination.path_for(prefix) if action.destination else prefix[:-1]
        self._mover: Renamer | Replacer | None = None
        self._to_sync: list[int] = []

    def take(self, directory: int, prefix: str, items: Sequence[Item], last_look: LastLook, outcome: Outcome) -> None:
        try:
            self._mover = self._mover or self._open(directory)
        except (NotADirectoryError, MountError) as error:
            outcome.skipped += [(item.name, blocked_way(error, self._path)) for item in items]
        except OSError as error:
            outcome.failed += [(item.name, f"not moved to {self._path}: {cause(error)}") for item in items]
        else:
            self._mover.move_family(directory, prefix, items, last_look, outcome)

    def finish(self, outcome: Outcome) -> None:
        """Syncs, or a power cut could bring back a source that the log says has gone, to stand in its copy's way."""
        if isinstance(self._mover, Replacer) and (self._batch.frees_space or not self._destination):
            outcome.freed = combined(self._mover.freed)
        if not outcome.done:
            return
        try:
            for descriptor in self._to_sync:
                os.fsync(descriptor)
        except OSError as error:
            outcome.warnings.append(f"its changes may not be on disk yet ({cause(error)}): {escape(self._path)}")

    def _open(self, directory: int) -> Renamer | Replacer:
        self._stack.callback(os.close, target := os.dup(directory))
        self._to_sync = [target]
        if destination := self._destination:
            parts = destination.parts_for(self._batch.listing.prefix)
            staged = staged_directory(
                self._batch.token, self._batch.listing.fingerprint(self._batch.positions[0]).inode
            )
            target = self._stack.enter_context(destination.enter(parts, directory, staged)).descriptor
            self._to_sync.insert(0, target)
        copier = Replacer(self._form, self._batch, self._stop, target, self._path + "/", self._trust_leases)
        return _SameName(target, self._path, copier) if self._renames else copier
