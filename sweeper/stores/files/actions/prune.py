"""Removes a directory that the run has emptied."""

from dataclasses import replace

from sweeper.core.verbs import Verb
from sweeper.stores.files.actions.base import ItemAction
from sweeper.stores.files.listing import PathBatch


class Prune(ItemAction):
    verb = Verb.PRUNE

    def directory_mtime(self, batch: PathBatch) -> float | None:
        """The parent inherits the pruned directory's time, which no batch has read if an earlier run emptied it."""
        above, times = batch.listing, self.bench.times
        if not above.in_outer_item:
            return None
        directory = above.directory[0], above.fingerprint(0).inode
        inside = replace(above, parts=(*above.parts, above.packed_names), directory=directory)
        times.remember(PathBatch(listing=inside, positions=[]))
        return times.remember(batch, inherited=directory)


ACTION = Prune
