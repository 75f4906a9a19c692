"""Reads a whole directory tree into a handful of facts."""

import os
import stat
from collections.abc import Callable, Sequence
from dataclasses import field
from functools import cached_property, partial
from typing import NamedTuple

from sweeper._dataclass import dataclass
from sweeper.config.globs import Matcher
from sweeper.config.keep_marker import KeepMarker
from sweeper.errors import cause
from sweeper.linux.cursor import Cursor, MountError, opened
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
    why_excluded: EntryTest | None = None
    most_entries: int | None = None
    """A larger tree raises `LargeTreeError`."""


class LargeTreeError(Exception):
    """A tree has more entries than were to be read."""


@dataclass(slots=True)
class Tree:
    newest: float = NEVER
    """By the clocks that were asked for."""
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
    inode_sum: int = 0
    mtime_sum: int = 0
    """In nanoseconds."""
    files: list[str] | None = None
    """The names in it, if they are few and none is a directory."""

    @property
    def digest(self) -> int:
        """Changes when any entry's inode, size or mtime does, or one comes or goes."""
        return _quick_digest((self.entries, self.size, self.inode_sum, self.mtime_sum))


def is_hard_linked(status: os.stat_result) -> bool:
    return status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode)


def link_of(status: os.stat_result) -> Link:
    return identity(status), status.st_nlink, status.st_blocks * BLOCK


def read_tree(parent: int, name: str, options: TreeScanOptions, exclude: Matcher = NO_EXCLUDES) -> Tree:
    """Reads a single tree."""
    return TreeReader(parent, options, exclude).read(name)


def read_tree_at(path: str, stop: Stop) -> Tree:
    """Raises `OSError` if the directory above it cannot be opened."""
    with opened(os.path.dirname(path)) as parent:
        return read_tree(parent, os.path.basename(path), TreeScanOptions(stop))


class TreeReader:
    """Reads trees in one open directory, which it only borrows. `exclude` is as seen from there.

    What cannot be read is recorded in the `Tree`, and raises no `OSError`.
    """

    def __init__(self, directory: int, options: TreeScanOptions, exclude: Matcher = NO_EXCLUDES) -> None:
        self._directory, self._options, self._exclude = directory, options, exclude or None
        self._other_clocks = [clock for clock in options.clocks if clock != "mtime"]
        self._few = 0 if options.why_excluded or self._other_clocks else _FEW
        """Up to this many entries are added one by one, since setting up the columns would cost more."""

    @cached_property
    def cursor(self) -> Cursor:
        """Made on first use, so that a failure is one tree's. Raises `OSError`."""
        return Cursor(self._directory)

    def read(self, name: str, status: os.stat_result | None = None, known_as: str | None = None) -> Tree:
        """Reads `name`, whose `status` may be known, and all beneath it. The excludes see it as `known_as`."""
        tree, exclude = Tree(), self._exclude
        if exclude:
            tree.excluded = known_as if known_as and exclude.test(known_as) else None
            exclude = exclude.for_contents().enter(known_as or name)
        try:
            if self._add_each(tree, [name], status) if self._few else self._add_columns(tree, [name]):
                try:
                    self._descend(tree, name, exclude)
                finally:
                    self.cursor.rewind()
            elif not tree.entries:
                tree.unreadable = "it vanished"
        except OSError as error:
            tree.unreadable = cause(error)
        if "mtime" in self._options.clocks and tree.newest_mtime > tree.newest:
            tree.newest = tree.newest_mtime
        return tree

    def _descend(self, tree: Tree, name: str, exclude: Matcher | None) -> None:
        cursor = self.cursor
        try:
            cursor.enter(name)
        except OSError as error:
            self._cannot_enter(tree, name, error)
            return
        if not (inner := self._read_directory(tree, exclude)):
            return
        excludes = [exclude]  # for each level
        for subdirectories in cursor.descend(inner, partial(self._cannot_enter, tree)):
            del excludes[len(cursor.parts) - 1 :]
            excludes.append(excludes[-1] and excludes[-1].enter(cursor.parts[-1]))
            subdirectories += self._read_directory(tree, excludes[-1])

    def _cannot_enter(self, tree: Tree, name: str, error: OSError) -> None:
        if isinstance(error, MountError):
            tree.mount = self.cursor.relative(name)
        else:
            tree.unreadable = f"{cause(error)} at {self.cursor.relative(name)[-200:]}"

    def _read_directory(self, tree: Tree, exclude: Matcher | None) -> list[str]:
        """Adds what is in the cursor's directory, and returns the subdirectories."""
        cursor, options = self.cursor, self._options
        options.stop.check()
        subdirectories: list[str] = []
        try:
            names = os.listdir(cursor.descriptor)
            if options.most_entries and tree.entries + len(names) > options.most_entries:
                raise LargeTreeError
            if TRASH_NAME in names and self._note_trash(tree):
                names.remove(TRASH_NAME)
            if options.marker and (marker := options.marker.inside_tree(names)):
                tree.marker = cursor.relative(marker)
            if exclude and (excluded := next(filter(exclude.test, names), None)):
                tree.excluded = cursor.relative(excluded)
            if len(names) <= self._few:
                subdirectories = self._add_each(tree, names)
                tree.files = None if subdirectories or len(cursor.parts) > 1 else names
                return subdirectories
            for start in range(0, len(names), _CHUNK):
                subdirectories += self._add_columns(tree, names[start : start + _CHUNK])
        except OSError as error:
            tree.unreadable = f"{cause(error)} at {'/'.join(cursor.parts)[-200:]}"
        return subdirectories

    def _note_trash(self, tree: Tree) -> bool:
        """Returns False if the entry only has a trash's name."""
        cursor = self.cursor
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

    def _add_each(self, tree: Tree, names: list[str], known: os.stat_result | None = None) -> list[str]:
        """Adds some entries of the cursor's directory, or one whose status is `known`. Returns the subdirectories."""
        subdirectories, directory, watched = [], self.cursor.descriptor, self._options.inodes
        for name in names:
            try:
                status = known or os.lstat(name, dir_fd=directory)
            except FileNotFoundError:
                continue
            tree.entries += 1
            tree.inode_sum += status.st_ino
            tree.mtime_sum += status.st_mtime_ns
            tree.blocks += status.st_blocks
            if status.st_mtime > tree.newest_mtime:
                tree.newest_mtime = status.st_mtime
            if status.st_ino in watched:
                tree.watched.append(Entry.of(self.cursor.relative(name), status, self.cursor.identity))
            if stat.S_ISDIR(status.st_mode):
                subdirectories.append(name)
                continue
            tree.size += status.st_size
            if status.st_nlink > 1:
                tree.linked = True
                tree.blocks -= status.st_blocks
                if self._options.list_links:
                    tree.links.append(link_of(status))
        return subdirectories

    def _add_columns(self, tree: Tree, names: list[str]) -> list[str]:
        """Does the same a column at a time, and with all options."""
        cursor, options = self.cursor, self._options
        if not (found := Statuses(cursor.descriptor, names)):
            return []
        if options.why_excluded and not tree.excluded:
            examples = dict(zip(zip(found.modes, found.uids, strict=True), found.names, strict=True))
            for (mode, uid), name in examples.items():
                if why := options.why_excluded(mode, uid):
                    tree.excluded = f"{cursor.relative(name)}, {why}"
                    break
        inodes, (seconds, nanoseconds) = found.inodes.tolist(), map(memoryview.tolist, found.clock("mtime"))
        tree.entries += len(inodes)
        tree.inode_sum += sum(inodes)
        tree.mtime_sum += sum(seconds) * 10**9 + sum(nanoseconds)
        tree.blocks += sum(found.blocks)
        tree.size += sum(found.sizes)
        if max(seconds) + 1 > tree.newest_mtime:
            second, nanosecond = max(zip(seconds, nanoseconds, strict=True))
            tree.newest_mtime = max(tree.newest_mtime, second + 1e-9 * nanosecond)
        for clock in self._other_clocks:
            tree.newest = max(tree.newest, *found.times(clock))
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


def digest_of(numbers: tuple[int, ...]) -> int:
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


# Python's own is ten times as quick, and serves for as long as it agrees.
_SAMPLE = (20001, 2**40, 2**70 + 5, -(10**22))
_quick_digest = hash if hash(_SAMPLE) == digest_of(_SAMPLE) else digest_of
