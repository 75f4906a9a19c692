"""Moves items to `move_to`: by renaming on one mount, and otherwise by copying."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence

from sweeper.config.policy import RootedPolicy
from sweeper.core.batch import JournalData, Outcome
from sweeper.core.inventory import Inventory, ScanResult
from sweeper.core.verbs import Verb
from sweeper.core.veto import Veto
from sweeper.guards.facts import GuardContext, Root
from sweeper.host.context import RunContext
from sweeper.linux import copying, landlock
from sweeper.stores.files.actions.base import SharedState
from sweeper.stores.files.copying.destination import Destination
from sweeper.stores.files.copying.steps import Form
from sweeper.stores.files.copying.taking import CopyingAction
from sweeper.stores.files.listing import PathBatch, PathListing
from sweeper.stores.files.remnants import removal_command, report_strays, source_of_lost_copy
from sweeper.stores.files.timestamps import set_mtime
from sweeper.stores.selection.names import REMNANT_PREFIX


class Move(CopyingAction):
    verb = Verb.MOVE
    form = Form("", copying.PLAIN)
    destination: Destination

    def __init__(self, policy: RootedPolicy, context: RunContext) -> None:
        super().__init__(policy, context)
        self.destination = Destination.of(policy, context.host.root_limits.boundary)
        self._mtimes: dict[tuple[str, ...], float] = {}

    def check_root(self, root: Root) -> None:
        self.destination.check_root(root, self.policy)
        if self.destination.can_rename_from(root):
            self.renamed.add(root.path)
            self.rights |= landlock.MOVE

    def survey(self, result: ScanResult, guard_context: Callable[[], GuardContext]) -> None:
        """Reports what interrupted copies have left. Only where the items would go, as `move_to` can be huge."""
        for inventory in result.inventories:
            is_renamed = inventory.root in self.renamed  # then only a directory may have to be copied
            copied = {each.prefix for each in inventory.listings if each.has_directories or not is_renamed}
            for prefix in sorted(copied if is_renamed else {*copied, f"{inventory.root}/"}):
                directory = self.destination.path_for(prefix)
                # If it cannot be read, a move there will say why.
                with contextlib.suppress(OSError), os.scandir(directory) as entries:
                    strays = [each.path for each in entries if each.name.startswith(REMNANT_PREFIX)]
                    report_strays((each for each in strays if each.endswith((".part", ".dir"))), self.context, result)
                    self._keep_sources(inventory, prefix, strays)
        super().survey(result, guard_context)

    def _keep_sources(self, inventory: Inventory, prefix: str, strays: Sequence[str]) -> None:
        """Another host may still be at that copy. If not, no run would look for it once its source had gone."""
        copies = {source_of_lost_copy(path, self.context.config.settings.state_dir): path for path in strays}
        if not any(copies):
            return
        for listing in (each for each in inventory.listings if each.prefix == prefix):
            assert isinstance(listing, PathListing)
            found = ((at, copies.get(listing.fingerprint(at).inode)) for at in range(len(listing.names())))
            inventory.add_vetoes({listing.start + at: _partly_copied(path) for at, path in found if path})

    def open(self, shared: SharedState) -> None:
        super().open(shared)
        self.is_bundled = self.renamed.issuperset(shared.roots)  # renaming is as quick as deleting

    def places(self) -> Iterable[Root]:
        return {*super().places(), self.destination.top}

    def describe(self, batch: PathBatch) -> JournalData:
        listing, top = batch.listing, self.destination.top
        parts = self.destination.parts_for(listing.prefix)
        place = {
            "path": top.path,
            "inode": top.identity[1],
            "parts": parts,
            "mtimes": self._wanted_mtimes(parts, max(map(listing.newest_mtime, batch.positions))),
            "renames": listing.root.path in self.renamed,
        }
        return super().describe(batch) | {"destination": place}

    def perform(self, batches: Iterator[PathBatch], ordered: bool) -> Iterator[tuple[PathBatch, Outcome]]:
        for batch, outcome in super().perform(batches, ordered):
            self._set_mtimes(self.destination.parts_for(batch.listing.prefix))
            yield batch, outcome

    def _wanted_mtimes(self, parts: Sequence[str], newest: float) -> list[float]:
        """Returns the mtime for each directory from `move_to` down: its own, or that of the newest arrival if later.

        Such a directory may be an item of another policy, which must not take it for new.
        """
        levels = [tuple(parts[:depth]) for depth in range(len(parts) + 1)]
        if levels[-1] not in self._mtimes:
            for level, descriptor in self.destination.way_to(parts):
                self._mtimes.setdefault(level, os.fstat(descriptor).st_mtime)
        for level in levels:
            self._mtimes[level] = max(self._mtimes.get(level, newest), newest)
        return [self._mtimes[level] for level in levels]

    def _set_mtimes(self, parts: Sequence[str]) -> None:
        for level, descriptor in self.destination.way_to(parts):
            with contextlib.suppress(OSError):  # only its owner may; it then looks new, and is kept for longer
                if os.fstat(descriptor).st_mtime != self._mtimes[level]:
                    set_mtime(descriptor, self._mtimes[level])


def _partly_copied(path: str) -> Veto:
    return Veto("destination", f"a part of its copy exists; unless another host is at it, run: {removal_command(path)}")


ACTION = Move
