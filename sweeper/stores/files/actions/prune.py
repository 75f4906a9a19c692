"""Removes a directory that the run has emptied."""

import errno
import os
from dataclasses import replace

from sweeper.core.batch import Outcome
from sweeper.core.verbs import Verb
from sweeper.core.weight import Weight
from sweeper.errors import cause
from sweeper.guards.facts import GuardContext
from sweeper.guards.item_guards import first_veto
from sweeper.linux.tree import BLOCK
from sweeper.stores.files.actions.base import ItemAction
from sweeper.stores.files.filters import Filter
from sweeper.stores.files.inspect import inspect
from sweeper.stores.files.listing import PathBatch
from sweeper.stores.files.opener import FreshLinks, OpenDirectory


class Prune(ItemAction):
    verb = Verb.PRUNE

    def work(self, snapshot: GuardContext, batch: PathBatch, opened: OpenDirectory) -> Outcome:
        """Says nothing of a directory that stays, unless rmdir failed for a reason other than a change."""
        directory, place = opened.descriptor, opened.place
        wanted, links = Filter(self.policy), FreshLinks(snapshot, self.policy, place.root)
        outcome, blocks = Outcome(), 0
        for position, name in zip(batch.positions, batch.names(), strict=True):
            if self.context.stop.requested:
                break
            try:
                status = os.lstat(name, dir_fd=directory)
                item = inspect(directory, place, name, status)
                may_go = status.st_ino == batch.listing.record(position)[1] and wanted.takes_owner(status.st_uid)
                if may_go and not first_veto(item, links.read(quickly=True)):
                    os.rmdir(name, dir_fd=directory)
                    outcome.done.append(name)
                    blocks += status.st_blocks
            except OSError as error:
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOENT, errno.ENOTDIR):
                    outcome.failed.append((name, cause(error)))
        outcome.freed = Weight(blocks * BLOCK, len(outcome.done))
        return outcome

    def directory_mtime(self, batch: PathBatch) -> float | None:
        """The parent inherits the pruned directory's time, which no batch has read if an earlier run emptied it."""
        above, times = batch.listing, self.shared.times
        if not above.in_outer_item:
            return None
        directory = above.directory[0], above.fingerprint(0).inode
        inside = replace(above, parts=(*above.parts, above.packed_names), directory=directory)
        times.remember(PathBatch(listing=inside, positions=[]))
        return times.remember(batch, inherited=directory)


ACTION = Prune
