"""Reads from the journals what runs have begun to take, whether they are under way or were cut short."""

import contextlib
import os
from collections.abc import Iterator
from typing import NamedTuple

from sweeper.config.model import Config
from sweeper.core.batch import JournalData
from sweeper.core.listing import SEPARATOR
from sweeper.core.verbs import Verb
from sweeper.linux.cursor import opened
from sweeper.linux.stopping import Stop
from sweeper.linux.tree import TreeScanOptions, read_tree
from sweeper.records.holds.store import state_dirs
from sweeper.records.journal import Contents, journal_files, read_journal
from sweeper.records.state_file import DAMAGE, StateError
from sweeper.stores.files.recovery import noted_path
from sweeper.stores.files.remnants import remnant_exists


class Begun(NamedTuple):
    path: str
    """As the item was called."""
    place: str
    """Where it is now. A tree is renamed before it is deleted."""
    digest: int | None = None
    """Of a whole tree whose deletion has started."""
    is_remnant: bool = False

    def is_partly_deleted(self) -> bool:
        if self.digest is None:
            return self.is_remnant
        directory, name = os.path.split(self.place)
        try:
            with opened(directory) as descriptor:
                return read_tree(descriptor, name, TreeScanOptions(Stop())).digest != self.digest
        except OSError:
            return os.path.lexists(self.place)


def begun_items(config: Config) -> Iterator[Begun]:
    """Yields the items of unfinished batches, some of which may have gone, and what is left of trees."""
    for path, _, _ in (each for state_dir in state_dirs(config) for each in journal_files(state_dir)):
        with contextlib.suppress(OSError, StateError, *DAMAGE):  # the next run reports it
            yield from _in_journal(read_journal(path))


def _in_journal(contents: Contents) -> Iterator[Begun]:
    for note in contents.unfinished:
        if "remnant" in note and "item" not in note and remnant_exists(note):
            yield Begun(noted_path(note, note["name"]), noted_path(note, note["remnant"]), is_remnant=True)
    started = dict(contents.open_batches())
    for number, batch in enumerate(() if contents.closed else contents.batches):
        verb = Verb[batch["verb"]]
        is_lost = verb.deletes_items or verb.moves_away  # a hold still covers what is trashed or compressed
        if is_lost and "root" in batch["note"]:  # else they are rows or objects
            yield from _in_batch(batch, is_deleting=number in started and verb.is_final)


def _in_batch(batch: JournalData, is_deleting: bool) -> Iterator[Begun]:
    note, prefix = batch["note"], batch["prefix"]
    for offset, name in enumerate(batch["names"].split(SEPARATOR)):
        if not (is_deleting and (tree := note.get("trees", {}).get(str(offset)))):
            yield Begun(prefix + name, prefix + name)
        elif note["remnant"]:
            yield Begun(prefix + name, prefix + note["remnant"], is_remnant=True)
        elif not tree["aside"]:
            yield Begun(prefix + name, prefix + name, tree["digest"])
        elif os.path.lexists(prefix + tree["aside"]):
            yield Begun(prefix + name, prefix + tree["aside"], tree["digest"])
        else:
            yield Begun(prefix + name, prefix + name)
