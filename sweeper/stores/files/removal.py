"""Removes one batch, inside a confined worker, a directory at a time.

Ordinary files that no guard watches are unlinked after one last look. All else goes to `ItemRemoval`.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from time import monotonic, thread_time

from sweeper.config.policy import RootedPolicy
from sweeper.core.batch import Outcome
from sweeper.core.veto import Veto
from sweeper.core.weight import combined
from sweeper.guards.facts import GuardContext
from sweeper.guards.item_guards import NOT_NAMES
from sweeper.linux.stopping import Stop
from sweeper.stores.files import listing as packed
from sweeper.stores.files.filters import Filter
from sweeper.stores.files.inspect import veto_on_any_file, watched_among
from sweeper.stores.files.item_removal import ItemRemoval
from sweeper.stores.files.listing import PathBatch
from sweeper.stores.files.markers import MarkerReader
from sweeper.stores.files.opener import DirectoryOpener, FreshLinks, OpenDirectory, veto_for
from sweeper.stores.files.unlinking import Deadline, Unlinker, next_look, owner_check

_Directory = tuple[str, int]
"""Its path from the root with a final slash, and its inode."""
Work = Callable[[GuardContext, PathBatch, OpenDirectory], Outcome]
"""An action's work in one open directory."""


def remover(
    policy: RootedPolicy, stop: Stop, scanned: float, work: Work
) -> Callable[[GuardContext, PathBatch], Outcome]:
    """Returns a worker's job. `work` is done in each directory that needs a closer look."""
    opener = DirectoryOpener(policy, MarkerReader(policy, scanned))

    def remove(snapshot: GuardContext, batch: PathBatch) -> Outcome:
        if not batch.listing.directory_inodes:
            return _remove_in_one_directory(snapshot, batch, opener, work)
        with contextlib.closing(opener):
            return _WideRemoval(policy, stop, snapshot, batch, opener, work).run()

    return remove


def recheck(policy: RootedPolicy, stop: Stop, snapshot: GuardContext, batch: PathBatch) -> Veto | None:
    """Returns what would keep some entry of a batch if it were removed now. Changes nothing."""
    if batch.listing.directory_inodes:
        parts = (_narrowed(batch, positions) for _, positions in _by_directory(_directories(batch), batch.positions))
        return next(filter(None, (recheck(policy, stop, snapshot, part) for part in parts)), None)
    with contextlib.closing(DirectoryOpener(policy)) as opener:
        try:
            with opener.open(batch) as opened:
                return ItemRemoval(policy, stop, snapshot, batch, opened).veto()
        except OSError as error:
            return veto_for(error)


def _remove_in_one_directory(snapshot: GuardContext, batch: PathBatch, opener: DirectoryOpener, work: Work) -> Outcome:
    with contextlib.ExitStack() as stack:
        try:
            opened = stack.enter_context(opener.open(batch))
        except OSError as error:
            veto = veto_for(error)
            return Outcome(skipped=[(name, veto) for name in batch.names() if batch.verb.takes_items])
        return work(snapshot, batch, opened)


def _directories(batch: PathBatch) -> dict[int, _Directory]:
    """Returns the directory of each position in a batch that spans several."""
    paths = [name[: name.rfind("/") + 1] for name in batch.names()]
    return dict(zip(batch.positions, zip(paths, batch.pick(batch.listing.directory_inodes), strict=True), strict=True))


def _by_directory(
    directories: dict[int, _Directory], positions: Sequence[int]
) -> Iterator[tuple[_Directory, list[int]]]:
    return ((directory, list(run)) for directory, run in groupby(positions, directories.__getitem__))


def _narrowed(batch: PathBatch, positions: Sequence[int]) -> PathBatch:
    listing = batch.listing.narrowed(positions)
    return PathBatch(verb=batch.verb, listing=listing, positions=range(len(positions)), bin=batch.bin)


class _WideRemoval:
    """For one batch that spans directories."""

    def __init__(
        self,
        policy: RootedPolicy,
        stop: Stop,
        snapshot: GuardContext,
        batch: PathBatch,
        opener: DirectoryOpener,
        work: Work,
    ) -> None:
        self._policy, self._stop, self._snapshot, self._batch, self._opener = policy, stop, snapshot, batch, opener
        self._root, self._names, self._directories = batch.listing.root, batch.listing.names(), _directories(batch)
        self._work, self._outcome = work, Outcome()
        check_owner, use_leases = owner_check(Filter(policy), {}), self._root.path in snapshot.lease_roots
        self._links = FreshLinks(snapshot, policy, self._root)
        self._deadline = Deadline(self._links, snapshot, opener.has_changed)
        self._unlinker = Unlinker(batch, self._names, self._outcome, stop, self._deadline, check_owner, use_leases)
        self._context = snapshot
        """With the `current` links as they were last read."""
        self._watched = self._find_watched()
        self._expires = 0.0
        """When the links are read again, and the way down from the root is walked anew."""
        self._is_root_clear = False
        self._directory: _Directory | None = None
        self._descriptor: int | None = None
        """What `_open` last returned for that directory."""
        self._plain_parent: str | None = None
        """The path above the open directory, if the guards watch nothing on the way there."""
        self._unreached: Sequence[int] = ()
        """The positions of the sets for which there was no time."""

    def run(self) -> Outcome:
        batch, outcome = self._batch, self._outcome
        rest = self._remove_sets() if batch.ties and len(batch.positions) > 1 else self._remove_by_directory()
        if rest and not self._stop.requested:
            outcome.again.append(batch.part(rest))
        outcome.freed = combined([outcome.freed, self._unlinker.freed])
        return outcome

    def _remove_by_directory(self) -> Sequence[int]:
        """Returns the positions that it did not reach."""
        everything, unlinker, reached = self._batch.positions, self._unlinker, 0
        are_files = self._batch.verb.takes_items
        for directory, positions in _by_directory(self._directories, everything):
            descriptor = self._open(directory) if are_files else None
            if descriptor is not None and (not self._watched or self._watched.isdisjoint(positions)):
                if (unreached := unlinker.unlink(descriptor, positions, len(directory[0]))) is not None:
                    return everything[reached + positions.index(unreached) :]
            elif reached and unlinker.must_end:
                return everything[reached:]
            else:
                self._look_closer(directory[0], positions)
            reached += len(positions)
        return ()

    def _remove_sets(self) -> Sequence[int]:
        """Returns the positions that it has neither reached nor handed back."""
        # Both are lazy, so each file's directory is opened, or found still fresh, just before the file goes.
        for opened, positions in groupby(self._removal_order(), self._open_for):
            if opened:
                self._unlinker.unlink(opened[0], positions, opened[1], may_end=False)
        return self._unreached

    def _removal_order(self) -> Iterator[int]:
        """Yields each file to unlink next. Looks at all of a set before any of it goes, and ends only between sets.

        At the first trouble it hands the rest back, so that the executor decides what must stay with what.
        """
        outcome, done = self._outcome, self._outcome.done
        for _, members in self._batch.sets():
            reached = len(done)
            if self._unlinker.must_end and (reached or self._stop.requested):
                self._unreached = self._batch.positions[reached:]
                return
            end = reached + len(members)
            if self._may_all_go(members[1:]):  # the first gets its look as it goes
                for position in members:
                    yield position
                    if len(done) < (reached := reached + 1):
                        break
            if len(done) < end:
                outcome.again += self._batch.handed_back(len(done) + len(outcome.skipped) + len(outcome.failed), end)
                return

    def _may_all_go(self, positions: list[int]) -> bool:
        for position in positions:
            if not ((opened := self._open_for(position)) and self._unlinker.look(opened[0], opened[1], position)):
                return False
        return True

    def _open_for(self, position: int) -> tuple[int, int] | None:
        """Returns the descriptor of a file's directory and the length of its path, or None if a guard objects."""
        directory = self._directories[position]
        if directory != self._directory or monotonic() > self._expires:
            self._open(directory)
        if self._descriptor is None or (position in self._watched and self._veto_on(position)):
            return None
        return self._descriptor, len(directory[0])

    def _veto_on(self, position: int) -> Veto | None:
        return recheck(self._policy, self._stop, self._snapshot, self._batch.part([position]))

    def _look_closer(self, path: str, positions: Sequence[int]) -> None:
        self._expires = 0.0  # the opener starts from the root again
        self._opener.close()
        part, outcome = _narrowed(self._batch, positions), self._outcome
        found = _remove_in_one_directory(self._snapshot, part, self._opener, self._work)
        outcome.done += [path + name for name in found.done]
        outcome.skipped += [(path + name, veto) for name, veto in found.skipped]
        outcome.failed += [(path + name, reason) for name, reason in found.failed]
        outcome.warnings += found.warnings
        outcome.again += found.again
        outcome.freed = combined([outcome.freed, found.freed])

    def _open(self, directory: _Directory) -> int | None:
        """Returns a descriptor, or None unless it is the directory that was scanned and no guard vetoes a file."""
        try:
            if monotonic() > self._expires:
                self._start_afresh()
            if self._directory != directory:
                self._directory, self._descriptor = directory, self._enter(*directory) if self._is_root_clear else None
        except OSError:  # a closer look will meet it too, and report it
            self._expires, self._descriptor = 0.0, None
        return self._descriptor

    def _start_afresh(self) -> None:
        self._opener.close()
        self._directory, self._plain_parent, former = None, None, self._context
        began = thread_time()
        self._context = self._deadline.judged_by = self._links.traced()
        self._expires = next_look(thread_time() - began)
        if not self._context.watches_the_same_as(former):
            self._watched = self._find_watched()
        self._opener.go(self._root, [])
        self._is_root_clear = not veto_on_any_file(self._opener.place(), self._context)

    def _enter(self, path: str, inode: int) -> int | None:
        opener, context = self._opener, self._context
        parent, _, name = path[:-1].rpartition("/")
        if parent == self._plain_parent and name not in NOT_NAMES:  # as for most directories of a hashed cache
            cursor = opener.go_beside(name)
            is_watched = inode in context.inodes or name in context.names
        elif NOT_NAMES.isdisjoint(parts := path.split("/")[:-1]):
            cursor = opener.go(self._root, parts)
            is_watched = not (context.inodes.isdisjoint(opener.inodes) and context.names.isdisjoint(parts))
            self._plain_parent = parent if parts and not is_watched else None
        else:
            return None
        if cursor.identity[1] != inode or opener.is_marked:
            return None
        return None if is_watched and veto_on_any_file(opener.place(), context) else cursor.descriptor

    def _find_watched(self) -> set[int]:
        batch, context = self._batch, self._context
        inodes = batch.pick(packed.column(batch.listing.records, packed.INODE))
        names = [path.rpartition("/")[2] for path in batch.names()] if context.names else []
        return {batch.positions[offset] for offset in watched_among(names, inodes, context)}
