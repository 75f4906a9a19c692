"""Gathers the facts that item guards judge. The scan and the removal both use it, so they see alike."""

import contextlib
import os
import re
import stat
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import compress, count

from sweeper.core.inventory import Inventory
from sweeper.core.veto import Veto
from sweeper.errors import cause
from sweeper.guards.facts import GuardContext, Item, Place
from sweeper.guards.item_guards import NOT_NAMES, are_names, first_veto
from sweeper.linux.cursor import Cursor, list_directory
from sweeper.linux.files import open_file
from sweeper.linux.lease import is_open
from sweeper.linux.statuses import distinct
from sweeper.linux.stopping import Stop
from sweeper.linux.syscalls import identity
from sweeper.linux.tree import TreeReader
from sweeper.stores.files.listing import INODE, PathListing, column, modes, open_directory_of

_KEEP_FOREVER = b"<keepLog>true</keepLog>"
PERMALINKS = "permalinks"
_CHUNK = 1 << 20
_MOST_CHUNKS = 256
OPEN_ELSEWHERE = Veto("in-use", "a process that cannot be inspected")
_MOST_WHILE_PLANNING = 20_000
"""Removal asks about every file anyway, so a large plan does not wait for it to be done twice."""


def inspect(
    directory: int,
    place: Place,
    name: str,
    status: os.stat_result,
    reader: TreeReader | None = None,
    original: str | None = None,
) -> Item:
    """Returns the facts about an entry. With no `reader`, a directory's tree is left unread.

    `original` is the former name of a remnant.
    """
    item = Item(place, name, status)
    if place.item_markers or place.owner_markers:
        item.own_marker = place.item_markers.get(original or name) or place.owner_markers.get(status.st_uid)
    if stat.S_ISDIR(status.st_mode) and reader:
        item.tree = reader.read(name, status, original)
        if name.isdigit():
            try:
                item.kept_by_jenkins = _why_jenkins_keeps(directory, name)
            except OSError as error:
                item.tree.unreadable = f"{cause(error)} at {error.filename}"
    elif stat.S_ISLNK(status.st_mode):
        try:
            item.resolves_to = identity(os.stat(name, dir_fd=directory))
        except OSError:
            item.resolves_to = None
    elif name == PERMALINKS:
        item.kept_by_jenkins = _why_permalinks_stay(directory)
    return item


def veto_on_any_file(place: Place, guard_context: GuardContext) -> Veto | None:
    """The guards' answer for every item of `place` that `needing_a_look` leaves out."""
    return first_veto(Item(place, "*"), guard_context)


def is_unremarkable(item: Item, guard_context: GuardContext) -> bool:
    """Whether nothing in a directory or about a link concerns a guard, so that the answer for any file applies."""
    name = item.name
    if tree := item.tree:
        is_noted = bool(tree.watched or tree.marker or tree.excluded or tree.mount or tree.trash or tree.unreadable)
    elif item.status and stat.S_ISLNK(item.status.st_mode):
        is_live = any(item.resolves_to in live.targets for live in guard_context.live)
        is_noted = is_live or item.status.st_ino in guard_context.inodes
    else:
        return False
    return not (
        is_noted
        or item.own_marker
        or item.kept_by_jenkins
        or item.planned != item.found
        or name in guard_context.names
        or guard_context.active.above_names
        or "/" in name
        or name in NOT_NAMES
    )


def links_are_like_files(guard_context: GuardContext) -> bool:
    """Whether no guard cares where a link leads, or what lies behind it."""
    return not (guard_context.active.above_names or any(live.targets for live in guard_context.live))


def links_among(records: bytes | bytearray) -> Iterable[int]:
    return _with_mode(records, stat.S_ISLNK)


def _with_mode(records: bytes | bytearray, test: Callable[[int], bool]) -> Iterable[int]:
    wanted = set(filter(test, distinct(modes(records))))
    return compress(count(), map(wanted.__contains__, modes(records))) if wanted else ()


def needing_a_look(
    names: Sequence[str],
    records: bytes | bytearray,
    marked: Collection[str],
    guard_context: GuardContext,
    with_links: bool,
) -> set[int]:
    """Returns the positions that guards must see one by one: all but the files and links that no fact mentions.

    `marked` are the names that have a marker of their own. `with_links` adds every link.
    """
    plain = (stat.S_IFREG,) if with_links else (stat.S_IFREG, stat.S_IFLNK)
    positions = set(_with_mode(records, lambda mode: stat.S_IFMT(mode) not in plain))
    if not guard_context.inodes.isdisjoint(inodes := column(records, INODE)):
        positions.update(position for position, inode in enumerate(inodes) if inode in guard_context.inodes)
    if PERMALINKS in names:  # quicker than hashing every name
        marked = (*marked, PERMALINKS)
    for watched in (guard_context.names, frozenset(marked)):
        if watched and not watched.isdisjoint(names):
            positions.update(position for position, name in enumerate(names) if name in watched)
    return positions


def malformed(names: Sequence[str]) -> set[int]:
    """The positions of names that are not single components. No directory lists one, but none may pass unseen."""
    return set() if are_names(names) else {position for position, name in enumerate(names) if not are_names([name])}


def _why_jenkins_keeps(directory: int, number: str) -> str | None:
    """For a build, which is a directory with a number for a name. Raises `OSError` if it cannot tell."""
    for text in _chunks(directory, PERMALINKS):
        if found := re.search(rb"^(\w+) %b\r?$" % os.fsencode(number), text, re.M):
            return f"Jenkins' {found[1].decode()}"
    if any(_KEEP_FOREVER in text for text in _chunks(directory, f"{number}/build.xml")):
        return "Jenkins keeps it forever"
    return None


def _why_permalinks_stay(directory: int) -> str | None:
    """Without that file, the next run would take the builds that it names."""
    try:
        for text in _chunks(directory, PERMALINKS):
            for number in re.findall(rb"^\w+ (\d+)\r?$", text, re.M):
                if os.access(number + b"/", os.F_OK, dir_fd=directory, effective_ids=True):
                    return f"it names Jenkins' build {number.decode()}"
    except OSError as error:
        return f"it may name Jenkins' builds: {cause(error)}"
    return None


def _chunks(directory: int, path: str) -> Iterator[bytes]:
    """Yields a regular file in pieces that overlap, or nothing if there is none."""
    if not os.access(path, os.F_OK, dir_fd=directory, effective_ids=True):
        return
    if not stat.S_ISREG(os.lstat(path, dir_fd=directory).st_mode):
        return
    with open(open_file(directory, path), "rb", buffering=0) as file:
        text = b""
        for _ in range(_MOST_CHUNKS):
            if not (more := file.read(_CHUNK)):
                return
            yield (text := text[-len(_KEEP_FOREVER) :] + more)


def has_open_file(directory: int, name: str, context: GuardContext, stop: Stop) -> bool:
    """Whether an entry is or contains a file that is open, in a process that /proc does not show."""
    # What has vanished or cannot be read is for the other guards.
    with contextlib.suppress(OSError), contextlib.closing(Cursor(os.dup(directory))) as cursor:
        for each, status in _entries(cursor, name, stop):
            # For a known holder, the guard has told which of the file's names is in use.
            is_unknown = stat.S_ISREG(status.st_mode) and identity(status) not in context.holders
            if is_unknown and is_open(cursor.descriptor, each, status):
                return True
    return False


def open_among(inventory: Inventory, mask: bytes, context: GuardContext, stop: Stop) -> dict[int, Veto]:
    """Returns a veto on each entry in a mask that `has_open_file`."""
    found, budget = dict[int, Veto](), _MOST_WHILE_PLANNING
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
