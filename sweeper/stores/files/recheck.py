"""Asks the guards again about a batch's entries, just before they go."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import reduce
from itertools import groupby
from time import monotonic, thread_time

from sweeper.config.globs import Matcher
from sweeper.config.policy import RootedPolicy
from sweeper.core.veto import TARGET_STAYS, Veto
from sweeper.guards.facts import GuardContext, Item, Place
from sweeper.guards.item_guards import NOT_NAMES, first_veto
from sweeper.linux.cursor import Cursor
from sweeper.linux.lease import is_open
from sweeper.linux.stopping import Stop
from sweeper.linux.tree import TreeReader, TreeScanOptions
from sweeper.stores.files.filters import Filter
from sweeper.stores.files.inspect import (
    OPEN_ELSEWHERE,
    has_open_file,
    inspect,
    is_unremarkable,
    links_are_like_files,
    malformed,
    needing_a_look,
    veto_on_any_file,
)
from sweeper.stores.files.listing import FINGERPRINT, RECORD, PathBatch, fingerprint
from sweeper.stores.files.opener import VANISHED, DirectoryOpener, FreshLinks, veto_for
from sweeper.stores.files.unlinking import NO_LONGER_SELECTED, next_look, owner_check

Directory = tuple[str, int]
"""Its path from the listing's directory, with a final slash unless empty, and its inode."""


def veto_on_batch(policy: RootedPolicy, stop: Stop, snapshot: GuardContext, batch: PathBatch) -> Veto | None:
    """Returns what would keep some entry of a batch if it were removed now. Changes nothing."""
    with closing(DirectoryOpener(policy)) as opener:
        recheck = Recheck(policy, stop, snapshot, batch, opener)
        for directory, positions in recheck.by_directory():
            recheck.enter(directory)
            if veto := recheck.veto(positions):
                return veto
    return None


def _directories(batch: PathBatch) -> Callable[[int], Directory]:
    """Returns a function from a position to its directory."""
    if not (inodes := batch.listing.directory_inodes):
        return lambda _: ("", batch.listing.directory[1])
    paths = [name[: name.rfind("/") + 1] for name in batch.names()]
    return dict(zip(batch.positions, zip(paths, batch.pick(inodes), strict=True), strict=True)).__getitem__


class Recheck:
    """For one batch. It answers for the directory that it has entered last."""

    def __init__(
        self, policy: RootedPolicy, stop: Stop, snapshot: GuardContext, batch: PathBatch, opener: DirectoryOpener
    ) -> None:
        self._policy, self._batch, self._listing, self._opener = policy, batch, batch.listing, opener
        self.stop, self.filter, self.names = stop, Filter(policy), batch.listing.names()
        self.spans_directories, self.directory_of = bool(batch.listing.directory_inodes), _directories(batch)
        self.use_leases = batch.listing.root.path in snapshot.lease_roots
        self.links = FreshLinks(snapshot, policy, batch.listing.root)
        self.context = self._entered_under = snapshot
        """With the `current` links as they were last read."""
        self._remarkable: set[int] | None = None
        self.cpu_seconds = self._expires = 0.0
        """What the last walk from the root took, and when the next is due."""
        self._is_root_clear = False
        self._plain_parent: str | None = None
        """The path above the open directory, if the guards watch nothing on the way there."""

        self._directory: Directory | None = None
        self.descriptor, self.name_starts = -1, 0
        """`name_starts` is the length of the directory's part in `names`."""
        self.failure: Veto | None = None
        """Why the directory could not be opened."""
        self.any_file: Veto | None = None
        """What keeps every entry here that is not `remarkable`."""
        self.check_owner = self._check_unmarked = owner_check(self.filter, {})
        self._place: Place | None = None
        self._cursor: Cursor | None = None
        self._reader: TreeReader | None = None

    def by_directory(self) -> Iterator[tuple[Directory, list[int]]]:
        positions = self._batch.positions
        if not self.spans_directories:
            return iter([(self.directory_of(positions[0]), list(positions))])
        return ((directory, list(run)) for directory, run in groupby(positions, self.directory_of))

    def enter(self, directory: Directory) -> None:
        """Goes on from where it is. But if what it has seen is no longer fresh, it starts from the root."""
        is_stale = monotonic() > self._expires
        if directory == self._directory and not is_stale:
            return
        if is_stale and self._directory:
            self._opener.close()
        self._directory, self.name_starts, self.check_owner = directory, len(directory[0]), self._check_unmarked
        self.failure = self.any_file = self._place = self._cursor = self._reader = None
        try:
            if not (self._go_afresh(*directory) if is_stale else self._go(*directory)):
                self.any_file = veto_on_any_file(self.place, self.context)
                self.check_owner = owner_check(self.filter, self.place.owner_markers)
        except OSError as error:
            self._opener.close()
            self._expires = 0.0
            self.failure = self.any_file = veto_for(error)
        self._entered_under = self.context

    def has_changed(self) -> bool:
        """Whether the directory has lost its place since it was entered, or a marker or a link has changed."""
        return self._opener.has_changed() or not self.links.traced().watches_the_same_as(self._entered_under)

    def read_links(self, quickly: bool = False) -> None:
        if not self.failure and self._go_by(self.links.read(quickly)):
            self.any_file = veto_on_any_file(self.place, self.context)

    @property
    def place(self) -> Place:
        assert self._directory
        self._place = self._place or self._opener.place((self._listing.directory[0], self._directory[1]))
        return self._place

    @property
    def cursor(self) -> Cursor:
        """One that starts in the directory. Raises `OSError`."""
        self._cursor = self._cursor or Cursor(self.descriptor)
        return self._cursor

    @property
    def remarkable(self) -> set[int]:
        """The positions that the guards must see one by one."""
        if self._remarkable is None:
            listing, context, positions = self._listing, self.context, self._batch.positions
            with_links = self.links.has_any or self._policy.type == "dangling" or not links_are_like_files(context)
            start, end = min(positions), max(positions) + 1  # a batch can be a small part of its listing
            names, records = self.names[start:end], listing.records[start * RECORD.size : end * RECORD.size]
            if self.spans_directories:
                names = [path.rpartition("/")[2] for path in names]
            odd = needing_a_look(names, records, self._opener.item_markers, context, with_links) | malformed(names)
            self._remarkable = {start + each for each in odd}.union(listing.links_to_items)
            if self._batch.take or listing.remnant or listing.companion_note:
                self._remarkable.update(positions)
        return self._remarkable

    def are_plain(self, positions: Sequence[int]) -> bool:
        """Whether some entries concern no guard, as long as they have not changed."""
        remarkable = self.remarkable if self._remarkable is None else self._remarkable  # this is asked very often
        return not self.any_file and (not remarkable or remarkable.isdisjoint(positions))

    def unchanged(self, position: int) -> os.stat_result | None:
        """Returns a plain file's status, if an `Unlinker` would find nothing against it."""
        name = self.names[position][self.name_starts :]
        try:
            now = os.lstat(name, dir_fd=self.descriptor)
            must_stay = (
                FINGERPRINT.unpack_from(self._listing.records, position * RECORD.size)
                != (now.st_mtime, now.st_ino, now.st_size, now.st_mode)
                or (self.check_owner and self.check_owner(now.st_uid))
                or (self.use_leases and is_open(self.descriptor, name, now))
            )
        except OSError:
            return None
        return None if must_stay else now

    def veto(self, positions: Sequence[int]) -> Veto | None:
        """Returns what keeps one of some entries. A companion that has vanished keeps nothing."""
        self.read_links()
        for position in positions:
            found = self.ask_guards(position)
            if isinstance(found, Veto) and not (found == VANISHED and position in self._listing.owners):
                return found
        return self.failure

    def ask_guards(self, position: int) -> Item | Veto:
        """Returns an entry as it is now, or why it must stay."""
        if self.failure:
            return self.failure
        listing, context, listed = self._listing, self.context, self.names[position][self.name_starts :]
        name, directory = listing.remnant or listed, self.descriptor
        # First, so that it adds nothing to the time between the last look and the removal.
        if self.use_leases and not malformed([name]) and has_open_file(directory, name, context, self.stop):
            return OPEN_ELSEWHERE
        self._reader = self._reader or self._tree_reader()
        try:
            status = os.lstat(name, dir_fd=directory)
            item = inspect(directory, self.place, name, status, self._reader, listed)
        except OSError as error:
            return veto_for(error)
        item.planned, item.found = listing.fingerprint(position), fingerprint(status, item.tree)
        if veto := self.any_file if is_unremarkable(item, context) else first_veto(item, context):
            return veto
        is_companion, wanted = position in listing.owners, self.filter
        if item.resolves_to and self._policy.type == "dangling" and not (is_companion or listing.companion_note):
            return Veto("changed")  # its target has come back
        has_any_size, size = is_companion or listing.remnant, item.tree.size if item.tree else status.st_size
        if wanted and not (wanted.takes_owner(status.st_uid) and (has_any_size or wanted.takes_size(size))):
            return NO_LONGER_SELECTED
        return TARGET_STAYS if item.resolves_to and position in listing.links_to_items else item

    def _tree_reader(self) -> TreeReader:
        if exclude := Matcher.for_exclude(self._policy.exclude):
            exclude = reduce(Matcher.enter, self.place.parts, exclude)
        marker, test = self._policy.keep_marker, self.filter.contents_test
        options = TreeScanOptions(self.stop, self.context.inodes, marker, list_links=True, why_excluded=test)
        return TreeReader(self.descriptor, options, exclude)

    def _go_by(self, guard_context: GuardContext) -> bool:
        """Sets the facts by which the guards judge from now on. Returns whether they are new."""
        if guard_context is self.context:
            return False
        if not guard_context.watches_the_same_as(self.context):
            self._remarkable, self._expires = None, 0.0
        self.context, self._reader = guard_context, None
        return True

    def _go_afresh(self, path: str, inode: int) -> bool:
        """Does what `_go` does, from the root and with the links read again."""
        began, self._plain_parent = thread_time(), None
        self._go_by(self.links.read())
        if self.spans_directories and not self._policy.keep_marker.is_per_item:
            self._opener.go(self._listing.root, [])
            self._is_root_clear = not veto_on_any_file(self._opener.place(), self.context)
        is_clear = self._go(path, inode)
        self.cpu_seconds = thread_time() - began
        self._expires = next_look(self.cpu_seconds)
        return is_clear

    def _go(self, path: str, inode: int) -> bool:
        """Opens a directory. Returns True if the guards need not be asked, as they know nothing below the root."""
        opener, context = self._opener, self.context
        parent, _, name = path[:-1].rpartition("/")
        if parent == self._plain_parent and name not in NOT_NAMES:  # as for most directories of a hashed cache
            cursor = opener.go_beside(name)
            is_clear = inode not in context.inodes and name not in context.names
        else:
            parts, names = [*self._listing.parts, *path.split("/")[:-1]], list[str]()
            if self._policy.keep_marker.is_per_item:
                here = (at for at in self._batch.positions if self.directory_of(at)[0] == path)
                names, self._remarkable = [self.names[at][len(path) :] for at in here], None
            cursor = opener.go(self._listing.root, parts, names)
            is_watched = not (context.inodes.isdisjoint(opener.inodes) and context.names.isdisjoint(parts))
            is_clear = self._is_root_clear and not is_watched and NOT_NAMES.isdisjoint(parts)
            self._plain_parent = parent if parts and is_clear else None
        self.descriptor = cursor.descriptor
        return is_clear and cursor.identity[1] == inode and not opener.is_marked
