"""Gathers the facts that item guards judge. The scan and the removal both use it, so they see alike."""

import os
import stat
from collections.abc import Sequence
from itertools import compress, count, filterfalse

from sweeper.core.objection import Objection
from sweeper.errors import cause
from sweeper.guards.facts import GuardContext, Item, Place
from sweeper.guards.item_guards import NOT_NAMES, are_names, first_objection
from sweeper.linux.statuses import distinct
from sweeper.linux.syscalls import identity
from sweeper.linux.tree import TreeReader
from sweeper.stores.files import jenkins
from sweeper.stores.files.listing import INODE, column, modes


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
                item.kept_by_jenkins = jenkins.why_kept(directory, name)
            except OSError as error:
                item.tree.unreadable = f"{cause(error)} at {error.filename}"
    elif stat.S_ISLNK(status.st_mode):
        try:
            item.resolves_to = identity(os.stat(name, dir_fd=directory))
        except OSError:
            item.resolves_to = None
    return item


def objection_to_any_file(place: Place, guard_context: GuardContext) -> Objection | None:
    """The guards' answer for every item of `place` that `needing_a_look` leaves out."""
    return first_objection(Item(place, "*"), guard_context)


def is_unremarkable(item: Item, guard_context: GuardContext) -> bool:
    """Whether an item is a directory in which nothing concerns a guard, so that the answer for any file applies."""
    tree, name = item.tree, item.name
    return not (
        tree is None
        or tree.watched
        or tree.marker
        or tree.excluded
        or tree.mount
        or tree.trash
        or tree.unreadable
        or item.own_marker
        or item.kept_by_jenkins
        or item.planned != item.found
        or name in guard_context.names
        or guard_context.active.above_names
        or "/" in name
        or name in NOT_NAMES
    )


def needing_a_look(
    names: Sequence[str], records: bytes | bytearray, place: Place, guard_context: GuardContext
) -> set[int]:
    """Returns the positions that guards must see one by one: all but the regular files that no fact mentions."""
    positions: set[int] = set()
    inodes = column(records, INODE)
    if not guard_context.inodes.isdisjoint(inodes):
        positions.update(position for position, inode in enumerate(inodes) if inode in guard_context.inodes)
    if others := set(filterfalse(stat.S_ISREG, distinct(modes(records)))):
        positions.update(compress(count(), map(others.__contains__, modes(records))))
    if guard_context.names and not guard_context.names.isdisjoint(names):
        positions.update(position for position, name in enumerate(names) if name in guard_context.names)
    if place.item_markers:
        positions.update(position for position, name in enumerate(names) if name in place.item_markers)
    return positions


def malformed(names: Sequence[str]) -> set[int]:
    """The positions of names that are not single components. No directory lists one, but none may pass unseen."""
    return set() if are_names(names) else {position for position, name in enumerate(names) if not are_names([name])}
