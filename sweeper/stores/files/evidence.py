"""What the doubts may ask about a root's files. Nothing is read until they do."""

import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import filterfalse, islice

from sweeper.config.policy import RootedPolicy, TreePolicy
from sweeper.core.inventory import Inventory
from sweeper.linux.cursor import Cursor, list_directory, open_directory, pass_over
from sweeper.linux.processes import Holder
from sweeper.linux.procfs import writes_to
from sweeper.linux.statuses import NEVER, Statuses
from sweeper.linux.syscalls import AT_FDCWD, Identity, birth_time, identity
from sweeper.linux.tree import TRASH_NAME
from sweeper.stores.files.listing import PathListing
from sweeper.stores.selection.names import MOST_PASSED_OVER, left_out_unasked

_DEEPEST = 3


def file_size(inventory: Inventory, index: int) -> int | None:
    listing, position = inventory.locate(index)
    assert isinstance(listing, PathListing)
    _, _, size, mode, _, _ = listing.record(position)
    return size if stat.S_ISREG(mode) else None


def birth(inventory: Inventory, index: int) -> float | None:
    try:
        return birth_time(AT_FDCWD, inventory.target(index))
    except OSError:
        return None


def is_being_written(inventory: Inventory, holders: Mapping[Identity, list[Holder]], index: int) -> bool:
    try:
        status = os.lstat(inventory.target(index))
    except OSError:
        return False
    pids = {holder.pid for holder in holders.get(identity(status), ())} if stat.S_ISREG(status.st_mode) else set()
    return any(writes_to(pid, identity(status)) for pid in pids)


def time_before_marking(inventory: Inventory, policy: RootedPolicy, index: int) -> float | None:
    """Dates a tree by all but its keep markers and the directories that those have renewed. None if it has none."""
    listing, position = inventory.locate(index)
    assert isinstance(listing, PathListing)
    # The index notes only what has no marker, and one at the top would have changed it.
    if position in listing.unread or not listing.is_directory(position):
        return None
    times, is_marked, veto = [NEVER], False, inventory.early_vetoes.get(index)

    def read() -> list[str]:
        nonlocal is_marked
        directories, others = list_directory(cursor.descriptor)
        markers = {*policy.keep_marker.among(directories + others)}
        found = Statuses(cursor.descriptor, [*filterfalse(markers.__contains__, others)] if markers else [".", *others])
        times.extend(max(found.times(clock), default=NEVER) for clock in policy.clocks)
        is_marked |= bool(markers and policy.keep_marker.inside_tree(directories + others))
        return [name for name in directories if name not in markers and name != TRASH_NAME]

    with suppress(OSError), Cursor(open_directory(inventory.target(index))) as cursor:
        inner = read()
        # In a tree that the scan has not read, only a marker at the top can have changed the time.
        if is_marked or (veto and veto.path.startswith(f"{listing.name_at(position)}/")):
            for subdirectories in cursor.descend(inner, pass_over):
                subdirectories += read()
    return max(times) if is_marked and max(times) > NEVER else None


def passed_over(root: str, policy: TreePolicy, others: Sequence[tuple[str, TreePolicy]]) -> Iterator[str]:
    return left_out_unasked(_files(root, ""), root, policy, others)


def _files(root: str, prefix: str) -> Iterator[str]:
    try:
        with os.scandir(f"{root}/{prefix}") as found:
            entries = [
                each for each in islice(found, MOST_PASSED_OVER) if not each.name.startswith((".", "lost+found"))
            ]
    except OSError:
        return
    for entry in entries:
        if entry.is_file(follow_symlinks=False):
            yield prefix + entry.name
        elif entry.is_dir(follow_symlinks=False) and prefix.count("/") < _DEEPEST:
            yield from _files(root, f"{prefix}{entry.name}/")
