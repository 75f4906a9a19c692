"""A worker's job for a batch that goes to the trash: write the manifest, then remove as usual, but by renaming."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from sweeper.core.batch import Outcome
from sweeper.core.weight import Weight
from sweeper.guards.facts import GuardContext, Root
from sweeper.linux.cursor import Cursor, open_known
from sweeper.linux.tree import BLOCK
from sweeper.records.trash_format import Entries, Header, Parent, batch_name, create_batch, remove_if_empty
from sweeper.stores.files import listing as packed
from sweeper.stores.files.file_actor import Job
from sweeper.stores.files.listing import PathBatch, open_directory_of
from sweeper.stores.files.opener import objection_for
from sweeper.stores.files.trash.bin import Bin
from sweeper.stores.files.trash.directory import open_trash_in


def mover(remove: Job, headers: Mapping[str, Header], holders: Mapping[str, Root]) -> Job:
    """Returns the job. For each root's path, `holders` has the directory that the trash is in."""

    def move_batch(guard_context: GuardContext, batch: PathBatch) -> Outcome:
        root, names = batch.listing.root, batch.names()
        targets = list(map(batch.listing.prefix.__add__, names))
        header, holder = headers[root.path].delayed(batch.trash_delay), holders[root.path]
        name = batch_name(header, batch.trash_number)
        with contextlib.ExitStack() as stack:
            try:
                entries = _entries(batch, [target[len(root.path) + 1 :] for target in targets])
            except OSError as error:
                return Outcome(skipped=[(each, objection_for(error)) for each in names])
            try:
                stack.callback(os.close, above := open_known(holder.path, holder.identity))
                trash = stack.enter_context(open_trash_in(above, create=True))
                stack.callback(os.close, descriptor := create_batch(trash, name, header, entries))
            except OSError as error:
                return Outcome(failed=[(each, Bin.why_not_moved(error)) for each in names])
            outcome = remove(guard_context, replace(batch, bin=Bin(descriptor, name, targets)))
            if not outcome.done:
                remove_if_empty(trash, name)
        outcome.freed = Weight()
        outcome.again = [replace(each, bin=None) for each in outcome.again if isinstance(each, PathBatch)]
        return outcome

    return move_batch


def _entries(batch: PathBatch, paths: Sequence[str]) -> Entries:
    listing = batch.listing
    sizes = [blocks * BLOCK for blocks in batch.pick(packed.column(listing.records, packed.BLOCKS))]
    numbers = {position: number for number, position in enumerate(batch.positions)} if listing.owners else {}
    companions = {numbers[each]: numbers[listing.owners[each]] for each in numbers if each in listing.owners}
    with open_directory_of(listing.root, ()) as cursor:
        parents = {"": Parent.of(cursor.status)}
        for directory in dict.fromkeys(path[: path.rfind("/") + 1] for path in paths):
            with contextlib.suppress(OSError):  # the removal will meet the same trouble, and leave its files
                _add_parents(cursor, directory[:-1], parents)
    inodes = batch.pick(packed.column(listing.records, packed.INODE)) if batch.trash_ties else ()
    return Entries(paths, sizes, companions, parents, batch.trash_ties, inodes)


def _add_parents(cursor: Cursor, directory: str, parents: dict[str, Parent]) -> None:
    """Adds a directory and those above it. The cursor ends in the one above, where the next one usually is too."""
    missing = []
    while directory not in parents:
        missing.append(directory)
        directory = directory.rpartition("/")[0]
    for path in reversed(missing):
        *parts, name = path.split("/")
        if parts != cursor.parts:
            cursor.go_to(parts)
        parents[path] = Parent.of(os.lstat(name, dir_fd=cursor.descriptor))
