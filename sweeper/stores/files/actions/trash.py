"""Renames items into the trash: write the manifest, then remove as usual, but by renaming."""

import contextlib
import itertools
import os
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from sweeper.core.batch import JournalData, Outcome
from sweeper.core.inventory import ScanResult
from sweeper.core.verbs import Verb
from sweeper.core.weight import Weight
from sweeper.guards.facts import GuardContext, Root
from sweeper.host.roots import links_of
from sweeper.linux import landlock
from sweeper.linux.cursor import Cursor, MovedError
from sweeper.linux.syscalls import identity
from sweeper.linux.tree import BLOCK, TRASH_NAME
from sweeper.records.trash_format import (
    Entries,
    Header,
    Parent,
    batch_name,
    create_batch,
    entry_numbers,
    remember_trash,
    remove_if_empty,
)
from sweeper.stores.files import listing as packed
from sweeper.stores.files.actions.base import ItemAction, SharedState
from sweeper.stores.files.listing import PathBatch, open_directory_of
from sweeper.stores.files.opener import veto_for
from sweeper.stores.files.recovery import NotedBatch, noted_directory, put_back_parted
from sweeper.stores.files.renaming import Renamer
from sweeper.stores.files.trash import survey
from sweeper.stores.files.trash.directory import make_trash_dir, open_journalled, open_trash_in, trash_path
from sweeper.stores.files.trash.ties import ManifestTies


class Trash(ItemAction):
    verb = Verb.TRASH
    rights = landlock.MOVE

    def check_root(self, root: Root) -> None:
        survey.check_root(self.policy, root.path)

    def survey(self, result: ScanResult, guard_context: Callable[[], GuardContext]) -> None:
        self._survey = survey.Survey(self.context, result, guard_context)

    def open(self, shared: SharedState) -> None:
        super().open(shared)
        self._survey.remove_empty_batches()
        plan, period, run = shared.plan, self.policy.trash_period, os.urandom(4).hex()
        assert period is not None
        self._headers = {path: Header(plan.name, path, run, plan.now, plan.now + period) for path in shared.roots}
        self._ties = {root.inventory.root: ManifestTies(plan, root) for root in plan.roots}
        self._began, self._numbers, self._remembered = time.monotonic(), itertools.count(), set[str]()
        self._holders: dict[str, Root] = {} if self.policy.trash_dir else dict(shared.roots)
        """For each root's path, the directory that its trash is in."""

    def describe(self, batch: PathBatch) -> JournalData:
        root, delay = batch.listing.root, time.monotonic() - self._began  # under max_rate, that can be days
        name = batch_name(self._headers[root.path].delayed(delay), next(self._numbers))
        batch.note = {"batch": name, "delay": delay}
        place = {"trash": self._prepare(root), "batch": name, "links": links_of(self.policy, root)}
        return super().describe(batch) | place

    def confine(self) -> None:
        if landlock.allows_moves():
            super().confine()

    def places(self) -> Iterable[Root]:
        return {*super().places(), *set(self._holders.values()).difference(self.shared.roots.values())}

    def act(self, guard_context: GuardContext, batch: PathBatch) -> Outcome:
        assert batch.note
        root, names, targets, name = batch.listing.root, batch.names(), batch.targets(), batch.note["batch"]
        header, holder = self._headers[root.path].delayed(batch.note["delay"]), self._holders[root.path]
        with contextlib.ExitStack() as stack:
            try:
                entries = _entries(batch, [target[len(root.path) + 1 :] for target in targets], self._ties[root.path])
            except OSError as error:
                return Outcome(skipped=[(each, veto_for(error)) for each in names])
            try:
                above = stack.enter_context(open_directory_of(holder))
                trash = stack.enter_context(open_trash_in(above.descriptor, create=True))
                stack.callback(os.close, descriptor := create_batch(trash, name, header, entries))
            except OSError as error:
                return Outcome(failed=[(each, Bin.why_not_moved(error)) for each in names])
            outcome = super().act(guard_context, replace(batch, bin=Bin(descriptor, name, targets)))
            if not outcome.done:
                remove_if_empty(trash, name)
        outcome.freed = Weight()
        outcome.again = [replace(each, bin=None) for each in outcome.again if isinstance(each, PathBatch)]
        return outcome

    def close(self) -> None:
        if len(self.context.config.policies) > 1:
            survey.note_batches(self.context.host, self._remembered)

    @classmethod
    def recover(cls, names: list[str], note: JournalData) -> Outcome:
        with open_journalled(note) as batch:
            return Outcome() if batch is None else _recover_move(batch, names, note)

    def _prepare(self, root: Root) -> str:
        """Returns the root's trash. It is made only now, since a full disk has no room for it until space is freed."""
        path = trash_path(root.path, self.policy.trash_dir)
        if not self._holders:
            holder = path.removesuffix("/" + TRASH_NAME)
            self._holders.update(dict.fromkeys(self.shared.roots, Root(holder, (identity(make_trash_dir(holder)),))))
        if path not in self._remembered:
            with contextlib.suppress(OSError):  # the config still names it, and the next move tries again
                remember_trash(self.context.config.settings.state_dir, path)
                self._remembered.add(path)
        return path


def _entries(batch: PathBatch, paths: Sequence[str], ties: ManifestTies) -> Entries:
    listing = batch.listing
    sizes = [blocks * BLOCK for blocks in batch.pick(packed.column(listing.records, packed.BLOCKS))]
    numbers = {position: number for number, position in enumerate(batch.positions)} if listing.owners else {}
    companions = {numbers[each]: numbers[listing.owners[each]] for each in numbers if each in listing.owners}
    with open_directory_of(listing.root) as cursor:
        parents = {"": Parent.of(cursor.status)}
        for directory in dict.fromkeys(path[: path.rfind("/") + 1] for path in paths):
            with contextlib.suppress(OSError):  # the removal will meet the same trouble, and leave its files
                _add_parents(cursor, directory[:-1], parents)
    order, all_ties = ties.of(batch)
    inodes = batch.pick(packed.column(listing.records, packed.INODE)) if order else ()
    return Entries(paths, sizes, companions, parents, order, inodes, all_ties, ties.left_behind(batch))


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


def _recover_move(batch: int, names: list[str], note: JournalData) -> Outcome:
    """An item was trashed exactly if it is in the batch. That it has left its directory proves nothing."""
    outcome, moved = Outcome(), {number: str(number) for number in entry_numbers(batch)}
    if "parts" in note:  # a batch that spans directories has neither trees nor companions
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, MovedError), noted_directory(note) as directory:
            outcome.warnings = put_back_parted(NotedBatch(names, note), directory, batch, moved, "the trash")
    outcome.done = [name for number, name in enumerate(names) if number in moved]
    return outcome


ACTION = Trash


class Bin(Renamer):
    """An open batch. It is new and private, and each number is used once, so no rename can overwrite anything."""

    failure = "not moved to the trash"

    def __init__(self, descriptor: int, path: str, targets: Sequence[str]) -> None:
        super().__init__(descriptor, path)
        self._numbers = dict(zip(targets, map(str, range(len(targets))), strict=True))

    def mover(self, prefix: str) -> Callable[[int, str, str], None]:
        rename, numbers, descriptor = os.rename, self._numbers, self._descriptor

        def move(directory: int, name: str, listed: str) -> None:
            rename(name, numbers[prefix + listed], src_dir_fd=directory, dst_dir_fd=descriptor)

        return move

    def new_name(self, prefix: str, name: str) -> str:
        return self._numbers[prefix + name]
