"""Removes a directory that the run has emptied."""

import errno
import os
from dataclasses import replace

from sweeper.core.verbs import Verb
from sweeper.core.weight import Weight
from sweeper.errors import cause
from sweeper.guards.item_guards import first_veto
from sweeper.linux.tree import BLOCK
from sweeper.stores.files.actions.base import ItemAction
from sweeper.stores.files.inspect import inspect
from sweeper.stores.files.item_removal import ItemRemoval
from sweeper.stores.files.listing import PathBatch


class _EmptyDirectoryRemoval(ItemRemoval):
    def remove(self, family: list[int], may_wait: bool = False) -> None:
        """Says nothing of a directory that stays, unless rmdir failed for a reason other than a change."""
        (position,), recheck = family, self._recheck
        if recheck.failure:
            return
        directory, name = recheck.descriptor, self._names[position][recheck.name_starts :]
        try:
            status = os.lstat(name, dir_fd=directory)
            item = inspect(directory, recheck.place, name, status)
            may_go = status.st_ino == self._listing.record(position)[1] and recheck.filter.takes_owner(status.st_uid)
            if may_go and not first_veto(item, recheck.links.read(quickly=True)):
                os.rmdir(name, dir_fd=directory)
                self._outcome.done.append(self._names[position])
                self.weights.append(Weight(status.st_blocks * BLOCK, 1))
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOENT, errno.ENOTDIR):
                self._outcome.failed.append((self._names[position], cause(error)))


class Prune(ItemAction):
    verb = Verb.PRUNE
    slow_branch = _EmptyDirectoryRemoval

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
