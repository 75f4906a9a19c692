"""Puts directory times back after work inside another policy's item, so that the item keeps its age.

An item's age is the newest mtime in its tree. Removing an entry renews its directory, and may also remove that newest
mtime. So the directory gets its former mtime back, or that of the newest removed entry if that is later.
"""

import contextlib
import os
from collections.abc import Iterator, Sequence

from sweeper._text import escape
from sweeper.core.batch import JournalData, Outcome
from sweeper.core.plan import Plan
from sweeper.errors import cause
from sweeper.linux.cursor import Cursor, list_directory, pass_over
from sweeper.linux.syscalls import Identity
from sweeper.stores.files.listing import PathBatch, PathListing, open_directory_of

_CLOCK_SLACK = 2.0  # file times come from a coarser clock than the journal's
_LONGEST_WINDOW = 3600.0


class DirectoryTimes:
    """Runs in the parent process, since several workers can be busy in one directory."""

    def __init__(self, plan: Plan) -> None:
        self._removed: dict[Identity, float] = {}
        self._wanted: dict[Identity, float] = {}
        self._pending: dict[int, PathListing] = {}
        for root in plan.roots:
            for listing, span in root.inventory.spans():
                if isinstance(listing, PathListing) and listing.in_outer_item:
                    mtimes = (listing.newest_mtime(i - span.start) for i in span if root.delete_mask[i])
                    self._removed[listing.directory] = max((self._removed.get(listing.directory, 0.0), *mtimes))

    def remember(self, batch: PathBatch, inherited: Identity | None = None) -> float | None:
        """Call it before a batch starts. Returns the mtime that its directory is to get, if it is to get one."""
        listing = batch.listing
        if not listing.in_outer_item:
            return None
        try:
            if listing.directory not in self._wanted:
                with open_directory_of(listing.root, listing.parts) as cursor:
                    self._wanted[listing.directory] = cursor.status.st_mtime
        except OSError:  # the batch will find the same, and say so
            return None
        carried = [self._wanted[listing.directory], self._removed.get(listing.directory, 0.0)]
        if inherited:
            carried.append(self._wanted.get(inherited, 0.0))
        self._wanted[listing.directory] = max(carried)
        return max(carried)

    def started(self, batch: PathBatch) -> PathBatch:
        if batch.listing.directory in self._wanted:
            self._pending[id(batch)] = batch.listing
        return batch

    def restore(self, batch: PathBatch, unfinished: Sequence[JournalData]) -> list[str]:
        """Call it once a batch has ended. Returns warnings."""
        listing = self._pending.pop(id(batch), None)
        return self._restore(listing, _remnants(listing.remnant, unfinished)) if listing else []

    def restore_all(self) -> None:
        """For the batches whose end was never seen. Call it once no worker is left."""
        while self._pending:
            self._restore(self._pending.popitem()[1])

    def _restore(self, listing: PathListing, remnants: Sequence[str] = ()) -> list[str]:
        try:
            with open_directory_of(listing.root, listing.parts) as cursor:
                if cursor.lineage[-1] == listing.directory:
                    set_mtime(cursor.descriptor, self._wanted[listing.directory])
                    _age_remnants(cursor.descriptor, remnants, self._wanted[listing.directory])
        except FileNotFoundError:
            pass
        except OSError as error:
            return [f"cannot put its mtime back ({cause(error)}), so it looks new: {escape(listing.prefix)}"]
        return []


@contextlib.contextmanager
def restored_after_recovery(directory: int, entry: JournalData, outcome: Outcome | None = None) -> Iterator[None]:
    """Surrounds the recovery of a batch, and gives its directory the mtime that the dead run meant to."""
    wanted, found = entry.get("directory_mtime"), os.fstat(directory).st_mtime
    try:
        yield
    finally:
        if wanted is not None:
            # A much later mtime is somebody else's write, and must go on showing.
            is_ours = found <= wanted or -_CLOCK_SLACK < found - entry["at"] < _LONGEST_WINDOW
            with contextlib.suppress(OSError):
                set_mtime(directory, wanted if is_ours else found)
                _age_remnants(directory, _remnants(entry.get("remnant"), outcome.unfinished if outcome else ()), wanted)


def _remnants(earlier: str | None, unfinished: Sequence[JournalData]) -> list[str]:
    """Returns the names of the half-removed directories: one that was so already, and new ones."""
    return [*filter(None, [earlier]), *(note["remnant"] for note in unfinished if "item" not in note)]


def _age_remnants(directory: int, names: Sequence[str], mtime: float) -> None:
    """Undoes the renewal of the directories in half-removed trees."""
    with Cursor(os.dup(directory)) as cursor:
        for subdirectories in cursor.descend(list(names), pass_over):  # gone, or not a directory
            with contextlib.suppress(OSError):
                if cursor.status.st_mtime > mtime:
                    set_mtime(cursor.descriptor, mtime)
                subdirectories += list_directory(cursor.descriptor)[0]


def set_mtime(descriptor: int, mtime: float) -> None:
    """Sets an open file's mtime so that it reads back as exactly this number, and leaves its atime alone."""
    seconds, fraction = divmod(mtime, 1)
    os.utime(descriptor, ns=(os.fstat(descriptor).st_atime_ns, int(seconds) * 10**9 + round(fraction * 1e9)))
