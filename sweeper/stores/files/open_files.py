"""Asks the kernel whether files are open, where /proc does not show every process."""

import contextlib
import os
import stat
from collections.abc import Iterator

from sweeper.core.inventory import Inventory
from sweeper.core.objection import Objection
from sweeper.guards.facts import GuardContext
from sweeper.linux.cursor import Cursor, list_directory
from sweeper.linux.lease import is_open
from sweeper.linux.stopping import Stop
from sweeper.linux.syscalls import identity
from sweeper.stores.files.listing import PathListing, open_directory_of

OPEN_ELSEWHERE = Objection("in-use", "a process that cannot be inspected")
_MOST_WHILE_PLANNING = 20_000
"""Removal asks about every file anyway, so a large plan does not wait for it to be done twice."""


def has_open_file(directory: int, name: str, context: GuardContext, stop: Stop) -> bool:
    """Whether an entry is or contains a file that is open, in a process that the guards know nothing of."""
    # What has vanished or cannot be read is for the other guards.
    with contextlib.suppress(OSError), contextlib.closing(Cursor(os.dup(directory))) as cursor:
        for each, status in _entries(cursor, name, stop):
            # For a known holder, the guard has told which of the file's names is in use.
            is_unknown = stat.S_ISREG(status.st_mode) and identity(status) not in context.holders
            if is_unknown and is_open(cursor.descriptor, each, status):
                return True
    return False


def open_among(inventory: Inventory, mask: bytes, context: GuardContext, stop: Stop) -> dict[int, Objection]:
    """Returns an objection to each entry in a mask that `has_open_file`."""
    found, budget = dict[int, Objection](), _MOST_WHILE_PLANNING
    for listing, positions in inventory.select(mask):
        assert isinstance(listing, PathListing)
        names = listing.names()
        with contextlib.suppress(OSError), open_directory_of(listing.root, listing.parts) as cursor:
            for position in positions:
                if budget <= 0:
                    return found
                budget -= listing.entries(position)
                *parts, name = names[position].split("/")
                cursor.go_to((*listing.parts, *parts))
                if has_open_file(cursor.descriptor, listing.remnant or name, context, stop):
                    found[listing.start + position] = OPEN_ELSEWHERE
    return found


def _entries(cursor: Cursor, top: str, stop: Stop) -> Iterator[tuple[str, os.stat_result]]:
    """Yields all but the directories of a tree, each with the cursor in its directory."""
    if not stat.S_ISDIR((status := os.lstat(top, dir_fd=cursor.descriptor)).st_mode):
        yield top, status
        return
    for pending in cursor.descend([top]):
        subdirectories, others = list_directory(cursor.descriptor)
        pending += subdirectories
        for name in others:
            stop.check()
            yield name, os.lstat(name, dir_fd=cursor.descriptor)
