"""What a removal worker reads afresh: the way down from the root, its keep markers, and the `current` links."""

import errno
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from time import monotonic

from sweeper.config.policy import RootedPolicy
from sweeper.core.veto import Veto
from sweeper.errors import cause
from sweeper.guards.facts import GuardContext, Item, Place, Root
from sweeper.guards.item_guards import live
from sweeper.host.guard_context import links_to_read, with_fresh_links
from sweeper.linux.cursor import Cursor, MountError, MovedError
from sweeper.linux.syscalls import Identity, identity
from sweeper.stores.files.listing import PathBatch, open_directory_of
from sweeper.stores.files.markers import MarkerReader, Markers

VANISHED = Veto("changed", "vanished")
_DEEP = 64
_DEEP_SECONDS = 0.5


class VetoError(Exception):
    """Ends the work on an item that must stay."""

    def __init__(self, veto: Veto) -> None:
        self.veto = veto


def veto_for(error: OSError) -> Veto:
    if isinstance(error, FileNotFoundError):
        return VANISHED
    if isinstance(error, MountError):
        return Veto("mount")
    if isinstance(error, MovedError | NotADirectoryError) or error.errno == errno.ELOOP:
        return Veto("prefix", "its directory was replaced")
    return Veto("unreadable", cause(error))


class DirectoryOpener:
    """Walked anew for each batch, so that a directory moved out of the root is not found.

    Only in very deep trees is it kept for a moment: going down again for every level would take quadratic time.
    """

    def __init__(self, policy: RootedPolicy, reader: MarkerReader | None = None) -> None:
        self._policy = policy
        self._reader, self._has_item_markers = reader or MarkerReader(policy), policy.keep_marker.is_per_item
        self._open: tuple[Root, Cursor] | None = None
        self._markers: list[Markers] = []
        """Those that apply in the root, and in each directory below."""
        self.inodes: list[int] = []
        """Of the directories below the root."""
        self.is_marked = False
        """A keep marker applies where it is, if only to one owner's items."""
        self._names: Sequence[str] = ()
        self.item_markers: Mapping[str, str] = {}
        """Of the names that `go` was given."""
        self._expires = 0.0

    @contextmanager
    def for_batch(self, batch: PathBatch) -> Iterator[None]:
        """Closes it before and after the work on a batch, unless that lies very deep."""
        deep = len(batch.listing.parts) > _DEEP
        if not (deep and self._open and self._open[0] == batch.listing.root and monotonic() < self._expires):
            self.close()
        try:
            yield
        except BaseException:
            deep = False
            raise
        finally:
            if not deep:
                self.close()

    def go(self, root: Root, parts: list[str], names: Sequence[str] = ()) -> Cursor:
        """Goes on from where it is, and looks for keep markers on the way, and for those of some `names` there.

        After an `OSError`, close it.
        """
        if is_anew := self._open is None:
            self._open = root, open_directory_of(root)
            self._markers, self.inodes = [self._reader.for_directory(self._open[1], Markers())], []
        assert self._open
        cursor, markers = self._open[1], self._markers
        cursor.leave_for(parts)
        depth = len(cursor.parts)
        del markers[depth + 1 :], self.inodes[depth:]
        for name in parts[depth:]:
            above = markers[-1]
            if self._has_item_markers and not above.for_all:
                above = above._replace(for_all=self._reader.by_item(cursor, [name]).get(name))
            cursor.enter(name)
            markers.append(self._reader.for_directory(cursor, above))
            self.inodes.append(cursor.identity[1])
        if is_anew:
            self._expires = monotonic() + _DEEP_SECONDS
        self.is_marked, self._names, self.item_markers = any(markers[-1]), names, self._reader.by_item(cursor, names)
        return cursor

    def go_beside(self, name: str) -> Cursor:
        """Does the same for a directory beside the present one, where markers have plain names."""
        assert self._open
        cursor, markers = self._open[1], self._markers
        cursor.enter_sibling(name)
        markers[-1], self.inodes[-1] = self._reader.for_directory(cursor, markers[-2]), cursor.identity[1]
        self.is_marked = any(markers[-1])
        return cursor

    def place(self, planned: Identity | None = None) -> Place:
        """Returns the facts about where it is."""
        assert self._open
        (root, cursor), (marker, by_owner) = self._open, self._markers[-1]
        return Place(root, tuple(cursor.parts), cursor.lineage[1:], marker, planned, self.item_markers, by_owner)

    def has_changed(self) -> bool:
        """Whether a new walk to where it is would find another directory, or other markers."""
        if not self._open:
            return False
        root, cursor = self._open
        with closing(DirectoryOpener(self._policy, self._reader)) as fresh:
            try:
                fresh.go(root, list(cursor.parts), self._names)
            except OSError:
                return True
            return fresh.place() != self.place()

    def close(self) -> None:
        if self._open:
            self._open[1].close()
        self._open = None


class FreshLinks:
    """Reads the `current` links again before each removal."""

    def __init__(self, snapshot: GuardContext, policy: RootedPolicy, root: Root) -> None:
        self._snapshot, self._policy, self._root = snapshot, policy, root
        self._links = [*links_to_read(snapshot, policy, root), *snapshot.links_beside.get(root.path, ())]
        self.has_any = bool(self._links)
        self._targets: list[Identity] | None = None
        self._context = self._judged_by = snapshot

    def read(self, quickly: bool = False) -> GuardContext:
        """Returns the guards' context with the links as they are now.

        With `quickly`, the way to each target is traced again only if a target has changed. That is enough around the
        renaming of a directory: a link whose way passed through the directory leads nowhere after it. And a way
        ends in an empty directory, so it is enough for pruning too.
        """
        self._judged_by = self._read(quickly)
        return self._judged_by

    def traced(self) -> GuardContext:
        """Returns the context with every link traced anew. Unlike `read`, it does not affect `veto`."""
        return with_fresh_links(self._snapshot, self._policy, self._root)

    def veto(self, item: Item, is_renamed: bool = True) -> Veto | None:
        """Returns what a link that has moved since `read` has against an item, which the guards have passed."""
        guard_context = self._read(quickly=is_renamed)
        return None if guard_context is self._judged_by else live(item, guard_context)

    def _read(self, quickly: bool) -> GuardContext:
        targets = self._find_targets()
        if not quickly or targets is None or targets != self._targets:
            self._context = self.traced()
            # A link that moved in between may not be where the trace saw it.
            traced = {target for fresh in self._context.live[:2] for target in fresh.targets}
            is_traced = targets is not None and (not targets or traced == set(targets))
            self._targets = targets if is_traced else None
        return self._context

    def _find_targets(self) -> list[Identity] | None:
        try:
            return list(map(identity, map(os.stat, self._links)))
        except OSError:
            return None
