"""Opens a batch's directory for a removal worker, going down from the root."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from sweeper.config.globs import Matcher
from sweeper.config.policy import PathsPolicy
from sweeper.core.objection import Objection
from sweeper.errors import cause
from sweeper.guards.facts import Place, Root
from sweeper.linux.cursor import Cursor, MountError, MovedError, open_known
from sweeper.stores.files.listing import PathBatch, PathListing
from sweeper.stores.files.markers import MarkerReader, Markers

VANISHED = Objection("changed", "vanished")
_DEEP = 64
_DEEP_SECONDS = 0.5


def objection_for(error: OSError) -> Objection:
    if isinstance(error, FileNotFoundError):
        return VANISHED
    if isinstance(error, MountError):
        return Objection("mount")
    if isinstance(error, MovedError | NotADirectoryError) or error.errno == errno.ELOOP:
        return Objection("prefix", "its directory was replaced")
    return Objection("unreadable", cause(error))


class DirectoryOpener:
    """Walked anew for each batch, so that a directory moved out of the root is not found.

    Only in very deep trees is it kept for a moment: going down again for every level would take quadratic time.
    """

    def __init__(self, policy: PathsPolicy) -> None:
        self._policy = policy
        self._markers = MarkerReader(policy)
        self._open: tuple[Root, Cursor] | None = None
        self._levels: list[tuple[Markers, Matcher]] = []
        """For the root and each directory below: the keep markers that apply, and what is excluded."""
        self._expires = 0.0

    @contextmanager
    def open(self, batch: PathBatch) -> Iterator[tuple[int, Place, Matcher]]:
        """Yields the open directory, the facts about it and its excludes. Raises `OSError`."""
        listing = batch.listing
        deep = len(listing.parts) > _DEEP
        if self._open and not (deep and self._open[0] == listing.root and monotonic() < self._expires):
            self.close()
        try:
            cursor = self._go(listing)
            (marker, by_owner), exclude = self._levels[-1]
            named = self._markers.by_item(cursor, batch.names()) if self._policy.keep_marker.is_per_item else {}
            place = Place(listing.root, listing.parts, cursor.lineage[1:], marker, listing.directory, named, by_owner)
            yield cursor.descriptor, place, exclude
        except BaseException:
            deep = False
            raise
        finally:
            if not deep:
                self.close()

    def _go(self, listing: PathListing) -> Cursor:
        root, anew = listing.root, self._open is None
        if self._open is None:
            self._open = root, Cursor(open_known(root.path, root.identity))
            markers = self._markers.for_directory(self._open[1], Markers())
            self._levels = [(markers, Matcher.for_exclude(self._policy.exclude))]
        cursor = self._open[1]
        cursor.leave_for(listing.parts)
        del self._levels[len(cursor.parts) + 1 :]
        for name in listing.parts[len(cursor.parts) :]:
            above, exclude = self._levels[-1]
            above = above._replace(for_all=above.for_all or self._markers.by_item(cursor, [name]).get(name))
            cursor.enter(name)
            self._levels.append((self._markers.for_directory(cursor, above), exclude.enter(name)))
        if anew:
            self._expires = monotonic() + _DEEP_SECONDS
        return cursor

    def close(self) -> None:
        if self._open:
            self._open[1].close()
        self._open = None
