"""Removes a batch of ordinary files that spans directories, inside a confined worker.

Each directory is opened from the one above it, as for any batch. Where anything calls for a closer look, that
directory's files go to the general removal instead.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from time import monotonic, thread_time

from sweeper.config.policy import PathsPolicy
from sweeper.core.batch import Outcome
from sweeper.core.weight import combined
from sweeper.guards.facts import GuardContext, Place, Root
from sweeper.guards.item_guards import NOT_NAMES
from sweeper.host.guard_context import with_fresh_links
from sweeper.linux.cursor import Cursor
from sweeper.linux.files import exists
from sweeper.linux.stopping import Stop
from sweeper.stores.files import listing as packed
from sweeper.stores.files.filters import Filter
from sweeper.stores.files.inspect import objection_to_any_file
from sweeper.stores.files.listing import PathBatch, WideListing, open_directory_of
from sweeper.stores.files.unlinking import Unlinker, owner_check

_MOST_SETBACKS = 4
_FRESH_SECONDS = 0.01
"""After this long, the `current` links are read again, and the way down from the root is walked anew."""


def remove_wide(
    policy: PathsPolicy,
    stop: Stop,
    snapshot: GuardContext,
    batch: PathBatch,
    remove_in_one_directory: Callable[[GuardContext, PathBatch], Outcome],
) -> Outcome:
    listing, outcome = batch.listing, Outcome()
    assert isinstance(listing, WideListing)
    names = listing.names()
    unlinker = Unlinker(
        batch, names, outcome, stop, owner_check(Filter(policy), {}), listing.root.path in snapshot.lease_roots
    )
    directories = [name[: name.rfind("/") + 1] for name in batch.pick(names)]
    weights, reached = [], 0
    context, watched = snapshot, _watched(batch, names, snapshot)
    with _Navigator(policy, listing.root, snapshot) as navigator:
        for (directory, inode), run in groupby(zip(directories, batch.pick(listing.directory_inodes), strict=True)):
            positions = batch.positions[reached : reached + len(list(run))]
            descriptor = navigator.open(directory, inode)
            if (latest := navigator.context) is not context:
                if (latest.inodes, latest.names) != (context.inodes, context.names):
                    watched = _watched(batch, names, latest)
                context = latest
            if descriptor is not None and (not watched or watched.isdisjoint(positions)):
                if (unreached := unlinker.unlink(descriptor, positions, len(directory))) is not None:
                    reached += positions.index(unreached)
                    break
            elif reached and unlinker.must_end:
                break
            else:
                part = PathBatch(
                    listing=listing.narrowed(positions),
                    positions=range(len(positions)),
                    verb=batch.verb,
                    bin=batch.bin,
                )
                weights.append(_add(outcome, directory, remove_in_one_directory(snapshot, part)).freed)
            reached += len(positions)
    if reached < len(batch.positions) and not stop.requested:
        outcome.again.append(replace(batch, positions=batch.positions[reached:]))
    outcome.freed = combined([unlinker.freed, *weights])
    return outcome


def remove_tied(
    policy: PathsPolicy, stop: Stop, snapshot: GuardContext, batch: PathBatch, ask_guards: Callable[[PathBatch], object]
) -> Outcome:
    """Removes sets of files in order, and looks at all of a set before any of it goes.

    It ends only between sets. At the first trouble it hands the rest back, so that the executor decides what must stay
    with what.
    """
    listing, outcome = batch.listing, Outcome()
    assert isinstance(listing, WideListing)
    names, reached, has_trouble = listing.names(), 0, False
    unlinker = Unlinker(
        batch, names, outcome, stop, owner_check(Filter(policy), {}), listing.root.path in snapshot.lease_roots
    )
    places = [(name[: name.rfind("/") + 1], inode) for name, inode in zip(names, listing.directory_inodes, strict=True)]
    context, watched = snapshot, _watched(batch, names, snapshot)
    with _Navigator(policy, listing.root, snapshot) as navigator:

        def directory_of(position: int) -> int | None:
            nonlocal context, watched
            descriptor = navigator.stay_or_open(places[position])
            if (latest := navigator.context) is not context:
                if (latest.inodes, latest.names) != (context.inodes, context.names):
                    watched = _watched(batch, names, latest)
                context = latest
            return None if position in watched and ask_guards(batch.part([position])) else descriptor

        def is_clear(position: int) -> bool:
            directory = directory_of(position)
            return directory is not None and unlinker.is_as_planned(directory, position, len(places[position][0]))

        for _, members in batch.sets():
            if stop.requested or (reached and unlinker.must_end):
                break
            has_trouble = not all(map(is_clear, members[1:]))  # the first gets its look as it goes
            for position in members:
                if has_trouble or (directory := directory_of(position)) is None:
                    has_trouble = True
                    break
                unlinker.unlink(directory, (position,), len(places[position][0]), may_end=False)
                reached += 1
                has_trouble = len(outcome.done) < reached
            if has_trouble:
                break
    rest = batch.positions[reached:]
    if has_trouble:
        # Each time, all that follows is journalled anew. So after a few times, every file gets a batch of its own.
        alone = len(rest) if batch.setbacks >= _MOST_SETBACKS else sum(each in members for each in rest)
        outcome.again += [batch.part([position]) for position in rest[:alone]]
        if rest[alone:]:
            outcome.again.append(replace(batch.part(rest[alone:]), setbacks=batch.setbacks + 1))
    elif rest and not stop.requested:
        outcome.again.append(batch.part(rest))
    outcome.freed = unlinker.freed
    return outcome


def _watched(batch: PathBatch, names: Sequence[str], context: GuardContext) -> set[int]:
    """Returns the positions of the files whose inode or name the guards watch."""
    inodes = batch.pick(packed.column(batch.listing.records, packed.INODE))
    found = set()
    if not context.inodes.isdisjoint(inodes):
        found = {position for position, inode in zip(batch.positions, inodes, strict=True) if inode in context.inodes}
    if context.names:
        found |= {position for position in batch.positions if names[position].rpartition("/")[2] in context.names}
    return found


def _add(outcome: Outcome, directory: str, part: Outcome) -> Outcome:
    outcome.done += [directory + name for name in part.done]
    outcome.skipped += [(directory + name, objection) for name, objection in part.skipped]
    outcome.failed += [(directory + name, reason) for name, reason in part.failed]
    outcome.warnings += part.warnings
    outcome.again += part.again
    return part


class _Navigator:
    """Moves between the directories of one batch, and enters only those where no guard objects to a file."""

    def __init__(self, policy: PathsPolicy, root: Root, snapshot: GuardContext) -> None:
        self._policy, self._root, self._snapshot = policy, root, snapshot
        self._markers = policy.keep_marker.plain_names
        self.context = snapshot
        """With the `current` links as they were last read."""
        self._expires = 0.0
        self._cursor: Cursor | None = None
        self._opened: tuple[str, int] | None = None
        self._parent = ""
        """The directory above the one that was opened last, where the next one usually is too."""

    def __enter__(self) -> "_Navigator":
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def stay_or_open(self, place: tuple[str, int]) -> int | None:
        """Like `open`, for a caller that often asks for the same directory again."""
        if self._cursor and place == self._opened and monotonic() <= self._expires:
            return self._cursor.descriptor
        self._opened = place
        return self.open(*place)

    def open(self, directory: str, inode: int) -> int | None:
        """Returns a descriptor, or None unless it is the directory that was scanned and no guard objects."""
        if (now := monotonic()) > self._expires:
            self._close()
            spent = thread_time()  # not the wall clock, or a busy host would widen the window
            self.context = with_fresh_links(self._snapshot, self._policy, self._root)
            self._expires = now + max(_FRESH_SECONDS, 10 * (thread_time() - spent))
        try:
            cursor = self._cursor or self._open_root()
            if cursor and self._go_to(cursor, directory) and cursor.identity[1] == inode:
                return cursor.descriptor
        except OSError:
            pass
        self._close()
        return None

    def _open_root(self) -> Cursor | None:
        self._cursor = cursor = open_directory_of(self._root, ())
        return cursor if self._is_clear(cursor, ask_guards=True) else None

    def _go_to(self, cursor: Cursor, directory: str) -> bool:
        parent, _, name = directory[:-1].rpartition("/")
        if cursor.parts and directory and parent == self._parent:
            cursor.leave()
            names = [name]
        else:
            parts = directory.split("/")[:-1]
            cursor.leave_for(parts)
            self._parent, names = parent, parts[len(cursor.parts) :]
        for name in names:
            if name in NOT_NAMES:
                return False
            cursor.enter(name)
            if not self._is_clear(cursor, cursor.identity[1] in self.context.inodes or name in self.context.names):
                return False
        return True

    def _is_clear(self, cursor: Cursor, ask_guards: bool) -> bool:
        for marker in self._markers:
            if exists(marker, cursor.descriptor):
                return False
        if not ask_guards:
            return True
        return not objection_to_any_file(Place(self._root, tuple(cursor.parts), cursor.lineage[1:]), self.context)

    def _close(self) -> None:
        if self._cursor:
            self._cursor.close()
        self._cursor = None
