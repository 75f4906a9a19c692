"""Reads a whole directory tree into a handful of facts."""

import os
import stat
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sweeper.config.globs import Matcher
from sweeper.config.keep_marker import KeepMarker
from sweeper.errors import cause
from sweeper.linux.cursor import Cursor, MountError
from sweeper.linux.statuses import NEVER, Statuses, distinct
from sweeper.linux.stopping import Stop
from sweeper.linux.syscalls import Identity, identity

BLOCK = 512
_CHUNK = 4096
_FEW = 24
TRASH_NAME = ".sweeper-trash"
"""No policy selects or enters a directory of this name, even after the policy that made it is gone."""
NO_EXCLUDES = Matcher.for_exclude(())

Link = tuple[Identity, int, int]
"""One name of a hard-linked file: its identity, its number of links and its allocated bytes."""
EntryTest = Callable[[int, int], str | None]
"""From an entry's mode and uid to a clause that says why it is excluded, if it is."""
_PRIME_1, _PRIME_2, _PRIME_5 = 11400714785074694791, 14029467366897019727, 2870177450012600261
_MODULUS = 2**61 - 1
_WORD = 2**64 - 1


class Entry(NamedTuple):
    path: str
    """Relative to the directory that holds the item."""
    identity: Identity
    linked_as: tuple[Identity, str] | None = None
    """For one of several hard links: its directory and its name."""

    @classmethod
    def of(cls, path: str, status: os.stat_result, directory: Identity) -> "Entry":
        linked = is_hard_linked(status)
        return cls(path, identity(status), (directory, os.path.basename(path)) if linked else None)


class TreeScanOptions(NamedTuple):
    """What to notice on the way."""

    stop: Stop
    inodes: frozenset[int] = frozenset()
    marker: KeepMarker | None = None
    clocks: Sequence[str] = ()
    list_links: bool = False
    find_mtime: bool = False
    """Work out `newest_mtime`, whatever the clocks are."""
    why_excluded: EntryTest | None = None


@dataclass(slots=True)
class Tree:
    newest: float = NEVER
    newest_mtime: float = NEVER
    entries: int = 0
    size: int = 0
    """The apparent size of all but directories."""
    blocks: int = 0
    """Allocated to inodes with a single name."""
    linked: bool = False
    links: list[Link] = field(default_factory=list)
    watched: list[Entry] = field(default_factory=list)
    marker: str | None = None
    excluded: str | None = None
    mount: str | None = None
    unreadable: str | None = None
    trash: str | None = None
    """A trash with something in it. No trash counts toward the other facts, so none renews the tree."""
    sums: tuple[int, int] = (0, 0)

    @property
    def digest(self) -> int:
        """Changes when any entry's inode, size or mtime does, or one comes or goes."""
        return digest_of(self.entries, self.size, *self.sums)


def is_hard_linked(status: os.stat_result) -> bool:
    return status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode)


def link_of(status: os.stat_result) -> Link:
    return identity(status), status.st_nlink, status.st_blocks * BLOCK


def read_tree(
    parent: int, name: str, options: TreeScanOptions, exclude: Matcher = NO_EXCLUDES, known_as: str | None = None
) -> Tree:
    """`name` and all beneath it. Trouble is a fact, not an exception.

    `exclude` is positioned in `parent`, and knows a directory that was renamed aside by its former name.
    """
    tree = Tree(excluded=known_as if known_as and exclude.test(known_as) else None)
    excludes = [exclude.for_contents()]  # for each level

    def cannot_enter(child: str, error: OSError) -> None:
        if isinstance(error, MountError):
            tree.mount = cursor.relative(child)
        else:
            tree.unreadable = f"{cause(error)} at {cursor.relative(child)[-200:]}"

    try:
        with Cursor(os.dup(parent)) as cursor:
            top = _absorb(tree, cursor, [name], options)
            if not tree.entries:
                tree.unreadable = "it vanished"
            for subdirectories in cursor.descend(top, cannot_enter):
                options.stop.check()
                depth = len(cursor.parts)
                if here := excludes[depth - 1]:
                    here = here.enter(known_as if known_as and depth == 1 else cursor.parts[-1])
                excludes[depth:] = [here]
                subdirectories += _read_directory(tree, cursor, options, here)
    except OSError as error:
        tree.unreadable = cause(error)
    return tree


def _read_directory(tree: Tree, cursor: Cursor, options: TreeScanOptions, exclude: Matcher) -> list[str]:
    subdirectories: list[str] = []
    try:
        names = os.listdir(cursor.descriptor)
        if TRASH_NAME in names and _note_trash(tree, cursor):
            names.remove(TRASH_NAME)
        if options.marker and (marker := options.marker.inside_tree(names)):
            tree.marker = cursor.relative(marker)
        if exclude and (excluded := next(filter(exclude.test, names), None)):
            tree.excluded = cursor.relative(excluded)
        for start in range(0, len(names), _CHUNK):
            subdirectories += _absorb(tree, cursor, names[start : start + _CHUNK], options)
    except OSError as error:
        tree.unreadable = f"{cause(error)} at {'/'.join(cursor.parts)[-200:]}"
    return subdirectories


def _note_trash(tree: Tree, cursor: Cursor) -> bool:
    """Returns False if the entry only has a trash's name."""
    try:
        cursor.enter(TRASH_NAME)
    except (NotADirectoryError, MountError):
        return False
    try:
        if os.listdir(cursor.descriptor):
            tree.trash = "/".join(cursor.parts)
    finally:
        cursor.leave()
    return True


def _absorb(tree: Tree, cursor: Cursor, names: list[str], options: TreeScanOptions) -> list[str]:
    """Adds some entries of the cursor's directory, a column at a time. Returns the subdirectories."""
    if len(names) <= _FEW and not options.why_excluded and (not options.clocks or options.clocks == ["mtime"]):
        return _absorb_few(tree, cursor, names, options)
    found = Statuses(cursor.descriptor, names)
    if not found:
        return []
    if options.why_excluded and not tree.excluded:
        examples = dict(zip(zip(found.modes, found.uids, strict=True), found.names, strict=True))
        for (mode, uid), name in examples.items():
            if why := options.why_excluded(mode, uid):
                tree.excluded = f"{cursor.relative(name)}, {why}"
                break
    inodes = found.inodes.tolist()
    seconds, nanoseconds = found.clock("mtime")
    tree.entries += len(found)
    tree.size += sum(found.sizes)
    tree.blocks += sum(found.blocks)
    tree.sums = (tree.sums[0] + sum(inodes), tree.sums[1] + sum(seconds) * 10**9 + sum(nanoseconds))
    for clock in options.clocks:
        tree.newest = max(tree.newest, max(found.times(clock)))
    if options.find_mtime:
        tree.newest_mtime = max(tree.newest_mtime, max(found.times("mtime")))
    if not options.inodes.isdisjoint(inodes):
        tree.watched += [
            Entry.of(cursor.relative(found.names[position]), found[position], cursor.identity)
            for position, inode in enumerate(inodes)
            if inode in options.inodes
        ]
    if distinct(found.links) == {1} and not any(map(stat.S_ISDIR, distinct(found.modes))):
        return []
    subdirectories = []
    columns = zip(found.names, found.modes, found.links, found.sizes, found.blocks, strict=True)
    for position, (name, mode, links, size, blocks) in enumerate(columns):
        if stat.S_ISDIR(mode):
            subdirectories.append(name)
            tree.size -= size
        elif links > 1:
            tree.linked = True
            tree.blocks -= blocks
            if options.list_links:
                tree.links.append(link_of(found[position]))
    return subdirectories


def _absorb_few(tree: Tree, cursor: Cursor, names: list[str], options: TreeScanOptions) -> list[str]:
    """Does what `_absorb` does, an entry at a time: setting up the columns costs as much as two dozen entries."""
    subdirectories, directory = [], cursor.descriptor
    inodes, nanoseconds = tree.sums
    newest = NEVER
    for name in names:
        try:
            status = os.lstat(name, dir_fd=directory)
        except FileNotFoundError:
            continue
        tree.entries += 1
        inodes += status.st_ino
        nanoseconds += status.st_mtime_ns
        if status.st_mtime > newest:
            newest = status.st_mtime
        if status.st_ino in options.inodes:
            tree.watched.append(Entry.of(cursor.relative(name), status, cursor.identity))
        if stat.S_ISDIR(status.st_mode):
            subdirectories.append(name)
            tree.blocks += status.st_blocks
            continue
        tree.size += status.st_size
        if status.st_nlink <= 1:
            tree.blocks += status.st_blocks
            continue
        tree.linked = True
        if options.list_links:
            tree.links.append(link_of(status))
    tree.sums = inodes, nanoseconds
    if options.clocks and newest > tree.newest:
        tree.newest = newest
    if options.find_mtime and newest > tree.newest_mtime:
        tree.newest_mtime = newest
    return subdirectories


def digest_of(*numbers: int) -> int:
    """Returns a signed 64-bit digest that is the same in every Python.

    Journals store it, so it must never change. It equals `hash()` of the tuple in a 64-bit CPython 3.11, which is what
    version 1 journals hold: one xxHash round for each number.
    """
    state = _PRIME_5
    for number in numbers:
        lane = number % _MODULUS if number >= 0 else -(-number % _MODULUS)
        state = (state + (-2 if lane == -1 else lane) * _PRIME_2) & _WORD
        state = (state << 31 | state >> 33) * _PRIME_1 & _WORD
    state = (state + (len(numbers) ^ _PRIME_5 ^ 3527539)) & _WORD
    return state - (state >> 63 << 64)
